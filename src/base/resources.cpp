#include "src/base/resources.h"

#include <unistd.h>

#include <algorithm>
#include <boost/algorithm/string/replace.hpp>
#include <fstream>
#include <optional>
#include <sstream>
#include <vector>

#include "src/base/range.h"
#include "src/base/units.h"

namespace nmt {
namespace {

using Path = std::filesystem::path;

// What is held counts in such steps, so that the same command finds the same room each time.
constexpr int64_t kHeldStep = 16 * kMiB;

// Nothing if the file is absent, or says "max" or -1.
std::optional<int64_t> number_in(const Path& file) {
  int64_t number = 0;
  return std::ifstream(file) >> number && number > 0 ? std::optional(number) : std::nullopt;
}

// From lines such as "anon 4096".
std::optional<int64_t> number_under(const Path& file, std::string_view key) {
  std::ifstream lines(file);
  for (std::string name, rest; lines >> name; std::getline(lines, rest)) {
    if (int64_t number = 0; name == key && lines >> number) return number;
  }
  return std::nullopt;
}

bool lists(const std::string& list, const std::string& item) {
  return (',' + list + ',').find(',' + item + ',') != std::string::npos;
}

// From lines such as "4:cpu,cpuacct:/a/b". Version 2's line names no controller.
Path own_group(const Path& root, const std::string& controller) {
  std::ifstream groups(root / "proc/self/cgroup");
  for (std::string id, controllers, group; std::getline(groups, id, ':') &&
                                           std::getline(groups, controllers, ':') &&
                                           std::getline(groups, group);) {
    if (lists(controllers, controller)) return group;
  }
  return "/";
}

// Of the process's group and its ancestors, as far as they are mounted.
std::vector<Path> group_folders(const Path& root, const std::string& controller) {
  std::vector<Path> folders;
  std::ifstream mounts(root / "proc/self/mountinfo");
  for (std::string line; std::getline(mounts, line);) {
    std::istringstream fields(line);
    std::string other, top, mount_point, type, options;
    fields >> other >> other >> other >> top >> mount_point;
    while (fields >> other && other != "-") continue;
    fields >> type >> other >> options;
    if (type != "cgroup2" && !(type == "cgroup" && lists(options, controller))) continue;
    for (std::string* path : {&top, &mount_point}) {
      boost::replace_all(*path, "\\040", " ");
      boost::replace_all(*path, "\\134", "\\");  // systemd's names have backslashes.
    }
    folders.push_back(root / Path(mount_point).relative_path());
    const Path group = own_group(root, type == "cgroup" ? controller : "");
    for (const Path& name : group.lexically_relative(top)) {
      if (name == "." || name == "..") break;
      folders.push_back(folders.back() / name);
    }
  }
  return folders;
}

std::optional<double> cpu_quota_of(const Path& group) {
  double quota = 0;
  double period = 0;
  if (std::ifstream(group / "cpu.max") >> quota >> period) return quota / period;
  if (std::ifstream(group / "cpu.cfs_quota_us") >> quota && quota > 0 &&
      std::ifstream(group / "cpu.cfs_period_us") >> period) {
    return quota / period;
  }
  return std::nullopt;
}

// Anonymous memory, and files in memory.
int64_t held_by(const Path& group) {
  const auto count = [&](const char* version_1, const char* version_2) {
    const Path stat = group / "memory.stat";
    return number_under(stat, version_1).value_or(number_under(stat, version_2).value_or(0));
  };
  return count("total_rss", "anon") + count("total_shmem", "shmem");
}

}  // namespace

Resources resources(const Path& root) {
  const int64_t physical = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  const int64_t own = number_under(root / "proc/self/status", "RssAnon:").value_or(0) * kKiB;
  Resources result{.memory = physical, .free_memory = physical};
  const auto limit_to = [&](int64_t limit, int64_t held) {
    result.memory = std::min(result.memory, limit);
    result.free_memory =
        std::clamp<int64_t>(limit - round_up(held, kHeldStep), 0, result.free_memory);
  };
  limit_to(physical, own);
  for (const Path& group : group_folders(root, "memory")) {
    // Over memory.high a process all but stops. Version 1 also tells the limit of hidden ancestors.
    for (const std::optional<int64_t> limit :
         {number_in(group / "memory.max"), number_in(group / "memory.high"),
          number_in(group / "memory.limit_in_bytes"),
          number_under(group / "memory.stat", "hierarchical_memory_limit")}) {
      if (limit && *limit < physical) limit_to(*limit, std::max(own, held_by(group)));
    }
  }
  for (const Path& group : group_folders(root, "cpu"))
    result.cpu_quota = std::min(result.cpu_quota, cpu_quota_of(group).value_or(INFINITY));
  return result;
}

}  // namespace nmt
