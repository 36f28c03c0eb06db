#include "core/transfer.h"

#include <dlfcn.h>
#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <shared_mutex>
#include <stdexcept>

#include "core/error.h"

namespace feedline {
namespace {

// From libcurl's stable ABI, so that the build needs none of its headers.
enum Option {
  kMostConnections = 6,
  kBodyData = 10001,
  kHeadData = 10029,
  kBodyFunction = 20011,
  kHeadFunction = 20079,
};
enum Code { kOk = 0, kOutOfMemory = 27, kTimedOut = 28, kBadArgument = 43 };
constexpr int kOsErrorInfo = 0x200000 + 25;
struct Message {
  int kind;
  void* easy;
  union {
    void* other;
    int code;
  } data;
};

using Clock = std::chrono::steady_clock;
constexpr std::chrono::milliseconds kSignalPeriod{100};

std::size_t receive(const char* data, std::size_t, std::size_t count, void* into) noexcept {
  auto& received = *static_cast<Transfer::Received*>(into);
  try {
    received.chunks.emplace_back(data, count);
  } catch (const std::bad_alloc&) {
    return 0;
  }
  received.size += count;
  return count;
}

}  // namespace

struct Libcurl {
  explicit Libcurl(const std::string& path)
      : library(dlopen(path.c_str(), RTLD_LAZY | RTLD_NOLOAD)) {}

  template <typename Function>
  Function* find(const char* name) const {
    void* address = library == nullptr ? nullptr : dlsym(library, name);
    if (address == nullptr)
      throw std::runtime_error(std::string("install a newer pycurl: its libcurl has no ") + name);
    return reinterpret_cast<Function*>(address);
  }

  void* library;  // stays open, as Python's extensions do
#define FEEDLINE_CURL(name, ...) \
  std::add_pointer_t<__VA_ARGS__> name = find<__VA_ARGS__>("curl_" #name)
  FEEDLINE_CURL(easy_init, void*());
  FEEDLINE_CURL(easy_cleanup, void(void*));
  FEEDLINE_CURL(easy_reset, void(void*));
  FEEDLINE_CURL(easy_setopt, int(void*, int, ...));
  FEEDLINE_CURL(easy_getinfo, int(void*, int, ...));
  FEEDLINE_CURL(slist_append, void*(void*, const char*));
  FEEDLINE_CURL(slist_free_all, void(void*));
  FEEDLINE_CURL(multi_init, void*());
  FEEDLINE_CURL(multi_cleanup, int(void*));
  FEEDLINE_CURL(multi_setopt, int(void*, int, ...));
  FEEDLINE_CURL(multi_add_handle, int(void*, void*));
  FEEDLINE_CURL(multi_remove_handle, int(void*, void*));
  FEEDLINE_CURL(multi_perform, int(void*, int*));
  FEEDLINE_CURL(multi_poll, int(void*, void*, unsigned, int, int*));
  FEEDLINE_CURL(multi_info_read, Message*(void*, int*));
#undef FEEDLINE_CURL
};

namespace {

// A fork waits for it, or the child could inherit a lock of OpenSSL's that a thread held.
std::shared_mutex in_libcurl;

const Libcurl& libcurl(const std::string& library) {
  static const Libcurl functions(library);
  [[maybe_unused]] static const int registered =
      pthread_atfork([] { in_libcurl.lock(); }, [] { in_libcurl.unlock(); },
                     [] { new (&in_libcurl) std::shared_mutex; });
  return functions;
}

}  // namespace

Transfer::Transfer(const std::string& library)
    : curl_(libcurl(library)),
      multi_(curl_.multi_init(), curl_.multi_cleanup),
      easy_(curl_.easy_init(), curl_.easy_cleanup),
      process_(getpid()) {
  if (!multi_ || !easy_) throw OsError(EMFILE);
  curl_.multi_setopt(multi_.get(), kMostConnections, 1L);
  clear_options();
}

Transfer::~Transfer() {
  if (process_ == getpid()) {
    stop();
  } else {
    for (Handle* handle : {&easy_, &multi_}) handle->get_deleter() = [](void*) {};
  }
}

void Transfer::clear_options() {
  curl_.easy_reset(easy_.get());
  lists_.clear();
  curl_.easy_setopt(easy_.get(), kHeadFunction, receive);
  curl_.easy_setopt(easy_.get(), kHeadData, &head);
  curl_.easy_setopt(easy_.get(), kBodyFunction, receive);
  curl_.easy_setopt(easy_.get(), kBodyData, &body);
}

int Transfer::set(int option, const Value& value) {
  const auto is_text = [](const std::string& text) { return text.find('\0') == std::string::npos; };
  if (const long* number = std::get_if<long>(&value))
    return curl_.easy_setopt(easy_.get(), option, *number);
  if (const auto* text = std::get_if<std::optional<std::string>>(&value)) {
    if (*text && !is_text(**text)) return kBadArgument;
    return curl_.easy_setopt(easy_.get(), option, *text ? (*text)->c_str() : nullptr);
  }
  Handle list(nullptr, curl_.slist_free_all);
  for (const std::string& line : std::get<std::vector<std::string>>(value)) {
    if (!is_text(line)) return kBadArgument;
    void* first = curl_.slist_append(list.get(), line.c_str());
    if (first == nullptr) return kOutOfMemory;
    if (!list) list.reset(first);
  }
  const int code = curl_.easy_setopt(easy_.get(), option, list.get());
  if (code == kOk) lists_[option] = std::move(list);
  return code;
}

int Transfer::start() {
  stop();
  is_running_ = curl_.multi_add_handle(multi_.get(), easy_.get()) == 0;
  return is_running_ ? kOk : kOutOfMemory;
}

int Transfer::wait(std::size_t size, std::chrono::duration<double> patience,
                   const std::function<bool()>& interrupted) {
  auto heard = Clock::now(), asked = heard;
  while (is_running_ && body.size < size) {
    if (const auto result = advance()) return *result;
    if (body.size >= size) break;

    const auto now = Clock::now();
    if (now - heard >= patience) return kTimedOut;
    if (now - asked >= kSignalPeriod) {
      if (interrupted()) throw Cancelled();
      asked = now;
    }
    const std::chrono::duration<double, std::milli> left = patience - (now - heard);
    const int most = 1 + static_cast<int>(std::min<double>(left.count(), kSignalPeriod.count()));
    int ready = 0;
    if (curl_.multi_poll(multi_.get(), nullptr, 0, most, &ready) != 0) return kOutOfMemory;
    if (ready > 0) heard = Clock::now();
  }
  return kOk;
}

std::optional<int> Transfer::advance() {
  const std::shared_lock no_fork(in_libcurl);
  int running = 0, more = 0;
  if (curl_.multi_perform(multi_.get(), &running) != 0) return kOutOfMemory;
  if (running > 0) return std::nullopt;
  const Message* message = curl_.multi_info_read(multi_.get(), &more);
  const int code = message == nullptr ? kOutOfMemory : message->data.code;
  curl_.multi_remove_handle(multi_.get(), easy_.get());
  is_running_ = false;
  return code;
}

void Transfer::stop() {
  if (std::exchange(is_running_, false)) curl_.multi_remove_handle(multi_.get(), easy_.get());
  head = body = {};
}

long Transfer::os_error() const {
  long number = 0;
  curl_.easy_getinfo(easy_.get(), kOsErrorInfo, &number);
  return number;
}

}  // namespace feedline
