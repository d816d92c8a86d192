// What a request says, whether as JSON or as a form.
#pragma once

#include <optional>

#include "nmt/server/http.h"
#include "src/base/errors.h"
#include "src/base/json.h"

namespace nmt {

// A request that gets this status. Any other InputError gets 400.
struct Refusal : InputError {
  Refusal(int http_status, std::string_view cause) : InputError("{}", cause), status(http_status) {}

  int status;
};

// A JSON object as it is, or else the fields of the query and the form as strings.
Json parameters_of(const HttpRequest& request);

// Absent if the parameter is missing or null. These throw InputError if it is of another kind; a
// number may be written as a string, as a form has it.
std::optional<std::string> text_in(const Json& parameters, const char* name);
std::optional<double> number_in(const Json& parameters, const char* name, double least,
                                double most);
std::optional<int64_t> integer_in(const Json& parameters, const char* name, double least,
                                  double most);
bool is_set(const Json& parameters, const char* name);  // to anything but false, zero or nothing

HttpResponse json_response(const OrderedJson& body, int status = 200);

}  // namespace nmt
