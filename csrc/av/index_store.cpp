#include "av/index_store.h"

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <list>
#include <map>
#include <mutex>
#include <set>

#include "core/per_process.h"

namespace feedline::av {
namespace {

using IndexPtr = std::shared_ptr<const StreamIndex>;

constexpr std::size_t kOverheadPerIndex = 1024;
// Hashing more than this costs more than reading an MP4's sample table again.
constexpr std::int64_t kMostHashed = 64 << 20;

std::atomic<std::size_t> budget{256'000'000};

// The least recently used go first.
class IndexStore {
 public:
  // If it returns null, the caller makes the index, and must call finish().
  IndexPtr find_or_begin(const std::string& key, Task& task) {
    std::unique_lock lock(mutex_);
    while (true) {
      if (const auto found = by_key_.find(key); found != by_key_.end()) {
        by_use_.splice(by_use_.end(), by_use_, found->second);
        return found->second->index;
      }
      if (budget == 0 || being_made_.insert(key).second) return nullptr;
      finished_.wait_for(lock, std::chrono::duration<double>(kSignalPollSeconds));
      lock.unlock();
      task.check_cancelled();
      lock.lock();
    }
  }

  void finish(const std::string& key, const IndexPtr& index) {
    const std::lock_guard lock(mutex_);
    being_made_.erase(key);
    finished_.notify_all();
    if (!index || by_key_.contains(key)) return;
    const std::size_t bytes =
        index->bytes() + index->header.codec->extradata_size + kOverheadPerIndex;
    if (bytes > budget) return;
    shrink_to(budget - bytes);
    by_key_[key] = by_use_.insert(by_use_.end(), {key, index, bytes});
    bytes_ += bytes;
  }

  void clear() {
    const std::lock_guard lock(mutex_);
    shrink_to(0);
  }

  std::pair<std::size_t, std::size_t> usage() {
    const std::lock_guard lock(mutex_);
    return {by_key_.size(), bytes_};
  }

 private:
  struct Kept {
    std::string key;
    IndexPtr index;
    std::size_t bytes;
  };

  void shrink_to(std::size_t bytes) {
    for (; bytes_ > bytes; by_use_.pop_front()) {
      bytes_ -= by_use_.front().bytes;
      by_key_.erase(by_use_.front().key);
    }
  }

  std::mutex mutex_;
  std::condition_variable finished_;
  std::list<Kept> by_use_;
  std::map<std::string, std::list<Kept>::iterator> by_key_;
  std::set<std::string> being_made_;
  std::size_t bytes_ = 0;
};

// Versions of FFmpeg divide, time and trim some streams differently, so each has its own.
std::string key_for(const Checksum& file, const Input& input, AVMediaType type, Survey survey,
                    int version) {
  std::string key = "media-index-" + std::to_string(version) + ' ' + hexadecimal(file);
  for (const int part :
       {int{type}, input.stream.value_or(-1), static_cast<int>(survey),
        static_cast<int>(avformat_version() >> 8), static_cast<int>(avcodec_version() >> 8)}) {
    key += ' ' + std::to_string(part);
  }
  return key;
}

std::optional<Checksum> identity_if_it_pays(Reader& reader) {
  const bool is_costly = reader.hashes_for_identity() && reader.size() > kMostHashed;
  return is_costly && is_mp4(reader) ? std::nullopt : reader.identity();
}

std::unique_ptr<StreamIndex> load(const DiskCache::Entry& entry, const StreamHeader& header,
                                  const MakeIndex& make) {
  try {
    auto index = make();
    index->header = header;
    RecordReader record(entry.data());
    index->packets = PacketTable::load(record);
    index->load(record);
    return index;
  } catch (const DecodeError&) {
    return nullptr;
  }
}

}  // namespace

IndexPtr find_index(const Input& input, AVMediaType type, Survey survey, const OpenDemuxer& open,
                    const MakeIndex& make) {
  const auto scan = [&](Demuxer& demuxer) {
    auto index = make();
    index->header = demuxer.header();
    index->scan(demuxer, input, survey);
    return index;
  };
  const auto identity = identity_if_it_pays(input.reader);
  if (!identity) {
    Demuxer* demuxer = open();
    return demuxer != nullptr ? scan(*demuxer) : nullptr;
  }
  const int version = type == AVMEDIA_TYPE_AUDIO ? 2 : 1;
  const std::string key = key_for(*identity, input, type, survey, version);
  auto& store = per_process<IndexStore>();
  if (IndexPtr found = store.find_or_begin(key, input.task)) return found;
  std::shared_ptr<StreamIndex> index;
  bool is_current = true;
  try {
    if (Demuxer* demuxer = open()) {
      const auto load_entry = [&](const std::string& entry_key) {
        const auto entry = input.cache != nullptr ? input.cache->get(entry_key) : std::nullopt;
        return entry ? load(*entry, demuxer->header(), make) : nullptr;
      };
      index = load_entry(key);
      if (!index && version > 1) {
        index = load_entry(key_for(*identity, input, type, survey, 1));
        if (index && !index->is_valid_as_version_1()) index = nullptr;
      }
      if (!index) {
        index = scan(*demuxer);
        is_current = input.reader.identity() == identity;
        const bool took_a_scan = !demuxer->container().has_sample_table || index->took_decoding;
        if (input.cache != nullptr && is_current && took_a_scan && index->is_worth_saving()) {
          RecordWriter record;
          index->packets.save(record);
          index->save(record);
          input.cache->put(key, record.bytes());
        }
      }
      if (is_current) index->identity = identity;
    }
  } catch (...) {
    store.finish(key, nullptr);
    throw;
  }
  store.finish(key, is_current ? index : nullptr);
  return index;
}

void reset_indexes(std::size_t bytes) {
  budget = bytes;
  per_process<IndexStore>().clear();
}

std::pair<std::size_t, std::size_t> index_usage() { return per_process<IndexStore>().usage(); }

}  // namespace feedline::av
