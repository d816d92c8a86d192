#include "src/mpi/launcher.h"

#include <unistd.h>

#include <array>
#include <cstdlib>
#include <nlohmann/json.hpp>

#include "src/base/errors.h"
#include "src/mpi/transport.h"

namespace nmt::mpi {
namespace {

int number_in(const char* variable) {
  const char* text = std::getenv(variable);
  return text ? static_cast<int>(std::clamp(std::strtol(text, nullptr, 10), 0L, 1L << 30)) : 0;
}

int count_in(const char* variable) { return std::max(number_in(variable), 1); }

// The shell of `srun -n 4 --pty bash` is the first of four tasks, but a command typed there is
// none of them. The shell's job control gives it a process group other than the task's.
bool typed_in_slurm_shell() {
  if (!std::getenv("SLURM_PTY_PORT") || number_in("SLURM_PROCID") > 0) return false;
  const pid_t task = number_in("SLURM_TASK_PID");
  return task == 0 || getpgid(task) != getpgrp();
}

size_t tensorflow_workers() {
  const char* text = std::getenv("TF_CONFIG");
  const auto config = nlohmann::json::parse(text ? text : "", nullptr, /*allow_exceptions=*/false);
  if (!config.is_object() || !config.contains("cluster") || !config["cluster"].is_object())
    return 0;
  size_t count = 0;
  for (const auto& job : config["cluster"]) count += job.size();
  return count;
}

}  // namespace

int launched_processes() {
  if (std::getenv("OMPI_COMM_WORLD_SIZE")) return count_in("OMPI_COMM_WORLD_SIZE");
  if (typed_in_slurm_shell()) return 1;
  // SLURM_NTASKS would not do: it is also set in a batch script, where one process is meant.
  if (const int tasks = count_in("SLURM_STEP_NUM_TASKS"); tasks > 1) {
    if (std::getenv("PMIX_RANK")) return tasks;
    // Open MPI speaks only PMIx. Other launchers start their own helpers through srun.
    if (std::getenv("PMI_SIZE") && !needs_pmix()) return count_in("PMI_SIZE");
    throw InputError(
        "srun started {} tasks that cannot find each other; use: srun --mpi=pmix nmt_train ...",
        tasks);
  }
  if (const int processes = count_in("PMI_SIZE"); processes > 1) return processes;
  if (const size_t workers = tensorflow_workers(); workers > 1) {
    throw InputError(
        "TF_CONFIG lists {0} workers, but nmt_train's processes meet through MPI, so each would "
        "train "
        "alone. Unset it, and on one host run: mpirun -n {0} --host HOST,HOST... nmt_train ...",
        workers);
  }
  if (const int processes = count_in("WORLD_SIZE"); processes > 1) {
    throw InputError(
        "WORLD_SIZE is {0}, as under torchrun, but nmt_train's processes meet through MPI, so each "
        "would train alone. Unset it, and run: mpirun -n {0} nmt_train ...",
        processes);
  }
  return 1;
}

std::string host_name() {
  std::array<char, 256> name{};
  gethostname(name.data(), name.size() - 1);
  return name.data();
}

std::string error_prefix() {
  if (!std::getenv("OMPI_COMM_WORLD_RANK") && typed_in_slurm_shell()) return "";
  for (const auto& [rank, size] : {std::pair("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
                                   {"PMI_RANK", "PMI_SIZE"},
                                   {"SLURM_PROCID", "SLURM_STEP_NUM_TASKS"}}) {
    if (!std::getenv(rank)) continue;
    if (count_in(size) == 1) break;
    return fmt::format("rank {} on {}: ", number_in(rank), host_name());
  }
  return "";
}

}  // namespace nmt::mpi
