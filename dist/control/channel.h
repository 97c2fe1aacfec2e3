#pragma once

// Asio 1.74 compiles as C++20 only after <utility>.
#include <utility>

#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/read.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/write.hpp>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include "dist/control/control.pb.h"

namespace troupe::control {

namespace asio = boost::asio;
using Socket = asio::ip::tcp::socket;

/// The longest frame from a peer that has not shown the token, and from one that has.
inline constexpr std::uint32_t kLongestStrangeFrame = 256;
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

  /// One write at a time.
  void write(const Frame& frame) {
    const auto length = static_cast<std::uint32_t>(frame.ByteSizeLong());
    const auto bytes =
        std::make_shared<std::string>(reinterpret_cast<const char*>(&length), sizeof length);
    frame.AppendToString(bytes.get());
    asio::async_write(socket_, asio::buffer(*bytes),
                      [self = shared_from_this(), bytes](Failure failure, std::size_t /*count*/) {
                        if (failure) self->close();
                      });
  }

  void close() {
    Failure ignored;
    socket_.close(ignored);  // NOLINT(bugprone-unused-return-value,cert-err33-c): it is `ignored`.
  }

 private:
  using Failure = boost::system::error_code;

  void receive(asio::mutable_buffer room, std::function<void()> then) {
    asio::async_read(
        socket_, room,
        [self = shared_from_this(), then = std::move(then)](
            Failure failure, std::size_t /*count*/) { failure ? self->close() : then(); });
  }

  Socket socket_;
  std::uint32_t length_ = 0;
  std::string incoming_;
};

}  // namespace troupe::control
