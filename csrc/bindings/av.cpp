#include "av/video/frame_list_request.h"
#include "av/video/video_reader.h"
#include "av/video/video_stream.h"
#include "bindings/python.h"
#include "core/per_process.h"
#include "core/pool.h"
#include "core/stopwatch.h"

namespace feedline::bindings {
namespace {

using namespace av;
using namespace nb::literals;
using MaybeInt = std::optional<int>;
using MaybeReal = std::optional<double>;
using MaybeCache = std::optional<CacheHandle>;

// Work outside a job, on the caller's thread, which Ctrl-C can interrupt.
class DirectCall final : public IdleTask {
 public:
  template <typename Work>
  auto run(const Work& work) {
    try {
      return unlocked([&](Unlocked& released) {
        released_ = &released;
        return work();
      });
    } catch (const Failed&) {
      if (PyErr_Occurred() != nullptr) throw nb::python_error();
      throw;
    }
  }

  int threads() const override { return per_process<Pool>().size(); }

  void check_cancelled() override {
    if (since_poll_.seconds() < kSignalPollSeconds) return;
    since_poll_ = {};
    if (released_->interrupted()) throw Cancelled();
  }

 private:
  Unlocked* released_ = nullptr;
  Stopwatch since_poll_;
};

class PythonVideoStream {
 public:
  PythonVideoStream(nb::handle source, std::optional<int> stream, const ChainArgument& chain,
                    std::uint64_t key, const Selection& selection)
      : reader_(exports_.source(source).open()) {
    const Chain compiled(operations_of(chain));
    stream_ = call_.run([&] {
      return std::make_unique<VideoStream>(*reader_, call_, stream, compiled, key, selection);
    });
  }

  std::optional<std::pair<nb::any, std::vector<double>>> read(int count) {
    const auto chunk = call_.run([&] { return stream_->read(count); });
    if (!chunk) return std::nullopt;
    return {{nb::borrow<nb::any>(to_numpy(chunk->frames)), chunk->timestamps}};
  }

 private:
  Exports exports_;
  DirectCall call_;
  std::unique_ptr<Reader> reader_;
  std::unique_ptr<VideoStream> stream_;
};

// Calls work(reader, task) on the caller's thread.
template <typename Work>
auto with_source(nb::handle object, const Work& work) {
  Exports exports;
  const Source source = exports.source(object);
  DirectCall call;
  return call.run([&] { return work(*source.open(), call); });
}

std::shared_ptr<DiskCache> cache_of(const MaybeCache& handle) {
  return handle ? handle->cache : nullptr;
}

template <typename Info>
Info probe(nb::handle source, MaybeInt stream, const MaybeCache& cache,
           Info (*look)(const Input&)) {
  return with_source(source, [&](Reader& reader, Task& task) {
    return look({reader, task, stream, cache_of(cache).get()});
  });
}

std::vector<std::string> decoder_names() {
  std::vector<std::string> names;
  for (void* cursor = nullptr; const AVCodec* codec = av_codec_iterate(&cursor);) {
    if (av_codec_is_decoder(codec) != 0) names.emplace_back(codec->name);
  }
  return names;
}

void bind_selection(nb::module_& module) {
  nb::enum_<Start>(module, "Start")
      .value("FIXED", Start::kFixed)
      .value("RANDOM", Start::kRandom)
      .value("KEYFRAME", Start::kKeyframe)
      .value("CENTER", Start::kCenter);
  nb::enum_<Short>(module, "Short")
      .value("REPEAT", Short::kRepeat)
      .value("LOOP", Short::kLoop)
      .value("ERROR", Short::kError);
  using Indices = std::vector<std::vector<std::int64_t>>;
  using Times = std::vector<std::vector<double>>;
  nb::class_<Selection>(module, "Selection")
      .def(nb::init<Indices, Times, MaybeReal, MaybeInt, int, MaybeReal, bool, Start, double,
                    MaybeReal, Short, MaybeInt>(),
           "indices"_a = Indices(), "times"_a = Times(), "tolerance"_a = nb::none(),
           "frames"_a = nb::none(), "stride"_a = 1, "fps"_a = nb::none(), "spread"_a = false,
           "start_kind"_a = Start::kFixed, "start"_a = 0.0, "end"_a = nb::none(),
           "short"_a = Short::kRepeat, "clips"_a = nb::none())
      .def("needed_from_list", [](const Selection& self, int count, std::uint64_t key) {
        return FrameListRequest::frames_needed(self, count, Random(key));
      });
}

void bind_requests(nb::module_& module) {
  using Chains = const std::vector<ChainArgument>&;
  nb::class_<SoundFormat>(module, "SoundFormat").def(nb::init<MaybeInt, MaybeInt, MaybeInt>());
  module.def("video_request",
             [](Chains chains, Selection selection, bool unchanged, MaybeInt stream,
                std::optional<SoundFormat> sound,
                const std::optional<std::pair<CacheHandle, int>>& proxy, const MaybeCache& cache) {
               return RequestHandle{std::make_shared<VideoRequest>(
                   ClipOptions{chains_of(chains), std::move(selection), unchanged}, stream, sound,
                   proxy ? std::optional(Proxy{proxy->first.cache, proxy->second}) : std::nullopt,
                   cache_of(cache))};
             });
  module.def("frame_list_request", [](Chains chains, Selection selection) {
    return RequestHandle{
        std::make_shared<FrameListRequest>(ClipOptions{chains_of(chains), std::move(selection)})};
  });
  module.def("audio_request", [](SoundFormat format, MaybeReal start, MaybeReal duration,
                                 const MaybeCache& cache) {
    return RequestHandle{std::make_shared<AudioRequest>(format, start, duration, cache_of(cache))};
  });
  module.attr("PROXY_CHUNK_FRAMES") = Proxy::kChunkFrames;
}

void bind_readers(nb::module_& module) {
  nb::class_<PythonVideoStream>(module, "VideoStream")
      .def(nb::init<nb::handle, MaybeInt, const ChainArgument&, std::uint64_t, const Selection&>())
      .def("read", &PythonVideoStream::read);
  const auto on_timing = [](VideoReader& self, nb::handle source, const auto& look) {
    return with_source(source,
                       [&](Reader& reader, Task& task) { return look(self.timing(reader, task)); });
  };
  nb::class_<VideoReader>(module, "VideoReader")
      .def("__init__",
           [](VideoReader* self, const RequestHandle& handle, std::uint64_t key, bool trusts_size) {
             auto request = std::dynamic_pointer_cast<const VideoRequest>(handle.request);
             if (!request) throw std::invalid_argument("a VideoReader reads a video file");
             new (self) VideoReader(std::move(request), key, trusts_size);
           })
      .def("openings",
           [](VideoReader& self, nb::handle source) {
             return with_source(
                 source, [&](Reader& reader, Task& task) { return self.openings(reader, task); });
           })
      .def("frame_count",
           [=](VideoReader& self, nb::handle source) {
             return on_timing(self, source, [](const Timing& all) { return all.frame_count(); });
           })
      .def("choose",
           [=](VideoReader& self, nb::handle source, const Selection& selection) {
             return on_timing(self, source, [&](const Timing& all) {
               Random unused(0);
               std::pair chosen(selection.choose(all, unused).front(), std::vector<double>());
               for (const int frame : chosen.first) chosen.second.push_back(all.times[frame]);
               return chosen;
             });
           })
      .def("read", [](VideoReader& self, nb::handle source, const Selection& selection) {
        return nb::borrow<nb::any>(to_numpy(with_source(source, [&](Reader& reader, Task& task) {
          return self.read(reader, task, selection);
        })));
      });
}

}  // namespace

void bind_av(nb::module_& module) {
  bind_selection(module);
  bind_requests(module);
  bind_readers(module);
  module.def("probe_video", [](nb::handle source, MaybeInt stream, const MaybeCache& cache) {
    const VideoInfo info = probe(source, stream, cache, probe_video);
    return std::tuple(info.upright.height, info.upright.width, info.timing.duration,
                      info.timing.times, info.timing.keyframes, info.start_time, info.codec,
                      info.pixel_format, info.pixel_aspect, info.interlaced, info.hdr, info.stream);
  });
  module.def("probe_audio", [](nb::handle source, MaybeInt stream, const MaybeCache& cache) {
    const AudioInfo info = probe(source, stream, cache, probe_audio);
    return std::tuple(info.sample_rate, info.channels, info.samples, info.codec, info.stream,
                      info.start_time);
  });
  module.def("reset_indexes", reset_indexes);
  module.def("index_usage", index_usage);
  module.def("decoder_names", decoder_names);
  module.def("ffmpeg_version", [] { return std::pair(av_version_info(), avcodec_license()); });
  module.def("get_ffmpeg_library_versions",
             [] { return std::pair(avformat_version(), avcodec_version()); });
}

}  // namespace feedline::bindings
