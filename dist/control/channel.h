#pragma once

// Asio 1.74 compiles as C++20 only after <utility>.
#include <utility>

#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/read.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/write.hpp>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <string>

#include "dist/control/control.pb.h"

namespace troupe::control {

namespace asio = boost::asio;
using Socket = asio::ip::tcp::socket;
using Failure = boost::system::error_code;

/// The longest frame from a peer that has not shown the token, and from one that has.
inline constexpr std::uint32_t kLongestStrangeFrame = 512;
inline constexpr std::uint32_t kLongestFrame = 16 << 20;

/// Frames over a socket. It lives while a read or a write is under way, and any fault closes it.
class Channel : public std::enable_shared_from_this<Channel> {
 public:
  explicit Channel(Socket socket) : socket_(std::move(socket)) {}

  [[nodiscard]] Socket& socket() { return socket_; }

  /// Calls `take` with the next frame, unless the connection ends or that frame is malformed or
  /// longer than `limit`. One read at a time.
  void read(std::uint32_t limit, std::function<void(const Frame&)> take) {
    receive(asio::buffer(&length_, sizeof length_), [this, limit, take = std::move(take)] {
      if (length_ > limit) return close();
      incoming_.resize(length_);
      receive(asio::buffer(incoming_), [this, take] {
        Frame frame;
        frame.ParseFromString(incoming_) ? take(frame) : close();
      });
    });
  }

  /// Calls `take` with every frame from now on, and `on_close` after the last.
  void read_all(const std::function<void(const Frame&)>& take, std::function<void()> on_close) {
    on_close_ = std::move(on_close);
    keep_reading(take);
  }

  void write(const Frame& frame) {
    // Beats for a peer that does not read would pile up.
    if (!socket_.is_open() || (frame.has_beat() && !outgoing_.empty())) return;
    const auto length = static_cast<std::uint32_t>(frame.ByteSizeLong());
    frame.AppendToString(
        &outgoing_.emplace_back(reinterpret_cast<const char*>(&length), sizeof length));
    if (outgoing_.size() == 1) send_next();
  }

  void close() {
    Failure ignored;
    socket_.close(ignored);  // NOLINT(bugprone-unused-return-value,cert-err33-c): it is `ignored`.
    if (on_close_) std::exchange(on_close_, nullptr)();
  }

 private:
  void keep_reading(const std::function<void(const Frame&)>& take) {
    read(kLongestFrame, [this, take](const Frame& frame) {
      take(frame);
      keep_reading(take);
    });
  }

  void receive(asio::mutable_buffer room, std::function<void()> then) {
    asio::async_read(
        socket_, room,
        [self = shared_from_this(), then = std::move(then)](
            Failure failure, std::size_t /*count*/) { failure ? self->close() : then(); });
  }

  // After a failed write, the read takes what is left and then closes.
  void send_next() {
    asio::async_write(socket_, asio::buffer(outgoing_.front()),
                      [self = shared_from_this()](Failure /*failure*/, std::size_t /*count*/) {
                        self->outgoing_.pop_front();
                        if (!self->outgoing_.empty()) self->send_next();
                      });
  }

  Socket socket_;
  std::uint32_t length_ = 0;
  std::string incoming_;
  std::deque<std::string> outgoing_;
  std::function<void()> on_close_;
};

}  // namespace troupe::control
