// The ways to fail. Each message names the cause and, where there is one, the cure.
#pragma once

#include <fmt/format.h>

#include <exception>
#include <stdexcept>
#include <string>
#include <utility>

namespace nmt {

// Something failed while running. Exit status 1.
class Error : public std::runtime_error {
 public:
  template <class... Args>
  explicit Error(fmt::format_string<Args...> format, Args&&... args)
      : std::runtime_error(fmt::format(format, std::forward<Args>(args)...)) {}
};

// The user's options or files are wrong. Exit status 2.
class InputError : public Error {
 public:
  using Error::Error;
};

// The work does not fit in a device's memory. Exit status 3.
class OutOfMemory : public Error {
 public:
  using Error::Error;
};

// A stop signal cut work short whose results nothing else depends on.
class Interrupted : public Error {
 public:
  using Error::Error;
};

// A device made no progress, and its call was left behind.
class Stalled : public Error {
 public:
  using Error::Error;
};

struct Failure {
  int exit_status = 1;
  std::string cause;
};

int exit_status(const std::exception& error);
Failure describe_failure(const std::exception_ptr& exception);

}  // namespace nmt
