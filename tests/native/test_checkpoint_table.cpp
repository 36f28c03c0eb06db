#include <doctest/doctest.h>

#include <algorithm>
#include <cstring>
#include <thread>

#include "core/random.h"
#include "image/jpeg/checkpoint_table.h"

namespace feedline::jpeg {
namespace {

struct File {
  explicit File(std::uint64_t number) {
    Random random(number);
    sum = {random.bits(), random.bits()};
    checkpoints.resize(1 + random.below(80));
    for (Checkpoint& each : checkpoints)
      each = {static_cast<std::uint32_t>(random.bits()), 1, 2, 3};
  }

  bool is(const CheckpointTable::Entry& entry) const {
    return entry.file == sum && entry.checkpoints.size() == checkpoints.size() &&
           std::memcmp(entry.checkpoints.data(), checkpoints.data(),
                       checkpoints.size() * sizeof(Checkpoint)) == 0;
  }

  Checksum sum{};
  Checkpoints checkpoints;
};

TEST_CASE("a checkpoint table of any size fills its memory, and gives back what it took") {
  for (const std::size_t size : {65, 130, 200, 1500, 100'000, 20'000'000}) {
    CheckpointTable table(SharedMemory::alone(size));
    std::vector<bool> was_added;
    for (std::size_t number = 0; number < size / 300 + 9; ++number) {
      const File file(number);
      was_added.push_back(table.add(file.sum, file.checkpoints, 0).has_value());
    }
    for (std::size_t number = 0; number < was_added.size(); ++number) {
      const auto entry = table.find(File(number).sum);
      REQUIRE(entry.has_value() == was_added[number]);
      REQUIRE((!entry || File(number).is(*entry)));
    }
    CHECK(table.used_bytes() < size);
    CHECK(table.used_bytes() + 1000 > size * 9 / 10);
  }
}

TEST_CASE("files whose checksums are nearly the same keep their own checkpoints") {
  CheckpointTable table(SharedMemory::alone(20'000));
  const File first(1);
  File second(2);
  second.sum = {first.sum[0], first.sum[1] ^ 1};
  for (const File& file : {first, second}) table.add(file.sum, file.checkpoints, 0);
  for (const File& file : {first, second}) {
    const auto entry = table.find(file.sum);
    CHECK((entry && file.is(*entry)));
  }
}

TEST_CASE("those who load the same files at once store each once") {
  constexpr int kFiles = 20'000;
  CheckpointTable table(SharedMemory::alone(100'000'000));
  std::vector<std::thread> threads(4);
  for (std::thread& thread : threads) {
    thread = std::thread([&] {
      for (int number = 0; number < kFiles; ++number) {
        const File file(number);
        table.add(file.sum, file.checkpoints, 1);
      }
    });
  }
  for (std::thread& thread : threads) thread.join();
  std::size_t bytes = 0;
  for (int number = 0; number < kFiles; ++number) {
    const File file(number);
    const auto entry = table.find(file.sum);
    REQUIRE((entry && file.is(*entry)));
    bytes += CheckpointTable::record_bytes(file.checkpoints.size());
  }
  CHECK(table.used_bytes() == bytes);
}

TEST_CASE("a damaged checkpoint table gives the truth or nothing") {
  constexpr int kFiles = 30;
  Random random(3);
  int lost = 0;
  for (int round = 0; round < 2000; ++round) {
    auto memory = SharedMemory::alone(20'000);
    const std::span<std::uint8_t> bytes = memory->bytes();
    CheckpointTable table(std::move(memory));
    for (int step = 0; step < 4 * kFiles; ++step) {
      const File file(step % kFiles);
      const auto entry = table.find(file.sum);
      REQUIRE((!entry || file.is(*entry)));
      lost += step >= kFiles && !entry ? 1 : 0;
      if (const auto slot = table.add(file.sum, file.checkpoints, 0)) table.take_for(1, *slot);
      // The count and the slots come first, and are hit most.
      bytes[random.below(1 + random.below(std::ssize(bytes)) / (1 << random.below(8)))] =
          random.chance(0.3) ? 0 : random.bits();
    }
  }
  CHECK(lost > 1000);
}

TEST_CASE("a slot whose writer was killed is taken over") {
  auto memory = SharedMemory::alone(20'000);
  const std::span<std::uint8_t> bytes = memory->bytes();
  CheckpointTable table(std::move(memory));
  const File file(1);
  const auto slot = table.add(file.sum, file.checkpoints, 0);
  REQUIRE(slot);
  std::fill_n(&bytes[64 + *slot * 8], 4, 0);  // the record's place, which is written last
  CHECK(!table.find(file.sum));
  CHECK(table.add(file.sum, file.checkpoints, 0) == slot);
  const auto entry = table.find(file.sum);
  CHECK((entry && file.is(*entry)));
}

}  // namespace
}  // namespace feedline::jpeg
