// A picture of one step, with a row for each device.
#pragma once

#include <filesystem>

#include "src/program/schedule.h"

namespace nmt {

// Throws InputError unless the name ends in .svg or .json, its folder exists, and any file of that
// name is a trace. Call it before the work whose trace is wanted.
void check_trace_path(const std::filesystem::path& path);

std::string trace_svg(const std::string& title, const Program& program, const Timeline& timeline);

// Writes an SVG, or JSON for Chrome's trace viewer and Perfetto, by the name's ending.
void write_trace(const std::filesystem::path& path, const std::string& title,
                 const Program& program, const Timeline& timeline);

}  // namespace nmt
