#pragma once

#include <chrono>
#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

namespace feedline {

struct Libcurl;

// One HTTP transfer after another on one connection, by a libcurl that is loaded already. Options
// and results have libcurl's numbers. Only one thread may use it at a time.
class Transfer {
 public:
  using Value = std::variant<long, std::optional<std::string>, std::vector<std::string>>;

  // `library` is a loaded shared object that is libcurl, or is linked with it.
  explicit Transfer(const std::string& library);
  Transfer(const Transfer&) = delete;
  Transfer& operator=(const Transfer&) = delete;
  // In a forked child it leaves the connection alone, for that is the parent's.
  ~Transfer();

  void clear_options();
  int set(int option, const Value& value);

  int start();
  // Returns once `size` bytes of the body are in hand, the transfer has ended, or nothing has come
  // for `patience`. Throws Cancelled if `interrupted`, which it asks now and then, says so.
  int wait(std::size_t size, std::chrono::duration<double> patience,
           const std::function<bool()>& interrupted);
  // Forgets the reply. If it has not ended, its connection is closed.
  void stop();

  bool is_running() const { return is_running_; }
  long os_error() const;

  // What has come so far.
  struct Received {
    std::vector<std::string> chunks;
    std::size_t size = 0;
  };
  Received head;
  Received body;

 private:
  using Handle = std::unique_ptr<void, std::function<void(void*)>>;

  // Does what libcurl can do without waiting. Returns the result, once there is one.
  std::optional<int> advance();

  const Libcurl& curl_;
  std::map<int, Handle> lists_;  // libcurl copies strings, but not these
  Handle multi_;
  Handle easy_;
  bool is_running_ = false;
  int process_;
};

}  // namespace feedline
