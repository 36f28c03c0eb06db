#include "transform/kernels/tensor.h"
#include "transform/kernels/values.h"

namespace feedline {

void write_tensor_reference(const Planes& planes, const TensorFormat& format, std::uint8_t* out) {
  const std::size_t item = item_size(format.dtype);
  const std::size_t width = planes.width();
  const std::size_t step = format.channels_last ? planes.channels() : 1;
  std::vector<double> values(width);
  for (int c = 0; c < planes.channels(); ++c) {
    const bool is_copy =
        planes.dtype() == format.dtype && format.value(0, c) == 0 && format.value(1, c) == 1;
    std::uint8_t* to = out + (format.channels_last ? c : c * width * planes.height()) * item;
    for (int y = 0; y < planes.height(); ++y, to += width * step * item) {
      if (is_copy) {
        copy_items(planes.row(c, y), 1, to, step, width, item);
        continue;
      }
      load_values(planes.row(c, y), planes.dtype(), 1, values);
      for (double& value : values) value = format.value(value, c);
      store_values(values, format.dtype, to, step);
    }
  }
}

}  // namespace feedline
