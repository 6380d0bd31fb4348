#include "harness/worker/channel.h"

#include <sys/socket.h>

#include <cerrno>
#include <limits>

#include "core/text.h"
#include "formats/files.h"
#include "reports/messages.h"

namespace seqparity::channel {
namespace {

struct Header {
  static constexpr std::uint32_t kMark = 0x9e3779b9;

  std::uint32_t mark = kMark;  ///< A kernel that runs wild can write anything to the socket.
  std::uint32_t kind = 0;
  std::uint64_t size = 0;
};

template <class Byte, class Transfer>
bool transfer_all(Byte* data, std::size_t size, const Wait& wait, const Transfer& transfer) {
  while (size > 0) {
    const ssize_t done = transfer(data, size, wait ? MSG_DONTWAIT : 0);
    if (done < 0 && (errno == EINTR || (errno == EAGAIN && wait && wait()))) continue;
    if (done <= 0) return false;
    data += done;
    size -= done;
  }
  return true;
}

}  // namespace

bool send(int socket, Kind kind, std::string_view payload, const Wait& wait) {
  const Header header{.kind = static_cast<std::uint32_t>(kind), .size = payload.size()};
  const auto write = [&](const char* data, std::size_t count, int flags) {
    return ::send(socket, data, count, flags | MSG_NOSIGNAL);
  };
  return transfer_all(reinterpret_cast<const char*>(&header), sizeof header, wait, write) &&
         transfer_all(payload.data(), payload.size(), wait, write);
}

std::optional<Message> receive(int socket, const Wait& wait) {
  const auto read = [&](char* data, std::size_t count, int flags) {
    return recv(socket, data, count, flags);
  };
  Header header;
  if (!transfer_all(reinterpret_cast<char*>(&header), sizeof header, wait, read)) return std::nullopt;
  static const auto limit = static_cast<std::uint64_t>(2 * default_memory_limit());
  if (header.mark != Header::kMark || header.size > limit) return Message{Kind::gives_up, kWroteToSocket};
  Message message{static_cast<Kind>(header.kind), std::string(header.size, '\0')};
  if (!transfer_all(message.payload.data(), header.size, wait, read)) return std::nullopt;
  return message;
}

// The case's file follows the task as it is, since a CBOR reader would take it byte by byte.

std::string encode_task(const Case& subject, const Task& task) {
  const std::string head = seqparity::encode_task(task);
  return text(head.size(), " ", head, encode_case(subject));
}

std::pair<Case, Task> decode_task(std::string_view bytes) {
  const std::size_t start = bytes.find(' ') + 1;
  const std::size_t size = std::stoul(std::string(bytes.substr(0, start)));
  return {decode_case(bytes.substr(start + size), "the worker's case", std::numeric_limits<Index>::max()),
          seqparity::decode_task(bytes.substr(start, size))};
}

}  // namespace seqparity::channel
