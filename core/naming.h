#pragma once

#include <string_view>

#include "core/error.h"
#include "core/text.h"

namespace seqparity {

/// Runs `work`, and puts `name` before the message of any Error from it.
template <class Work>
auto naming(std::string_view name, const Work& work) {
  try {
    return work();
  } catch (const Error& error) {
    std::string message = text(name, ": ", error.what());
    for (char& c : message) {
      if (static_cast<unsigned char>(c) < ' ') c = '?';  // A file's name may hold a line break.
    }
    throw Error(message);
  }
}

}  // namespace seqparity
