#include "threads.h"

#include <ATen/EmptyTensor.h>
#include <ATen/Parallel.h>
#include <ATen/TensorIterator.h>
#include <plait.h>

#include <fstream>
#include <optional>
#include <pthread.h>
#include <sstream>

namespace plait {
namespace {

/* The kernel's PF_FORKNOEXEC, among the flags that are the seventh field after a process's name. */
bool was_forked_without_exec()
{
    constexpr unsigned FORKED = 0x40;
    std::string line;
    std::getline(std::ifstream("/proc/self/stat"), line);
    std::istringstream fields(line.substr(line.rfind(')') + 1));
    std::string skipped;
    for (int i = 0; i < 6; i++) {
        fields >> skipped;
    }
    unsigned flags = 0;
    return !(fields >> flags) || (flags & FORKED) != 0;
}

bool watch_for_forks() noexcept;

/* In a forked process, OpenMP waits for ever for any threads that the parent had. */
bool is_forked = watch_for_forks();

/* Returns whether this process is a forked one already. */
bool watch_for_forks() noexcept
{
    pthread_atfork(nullptr, nullptr, [] { is_forked = true; });
    return was_forked_without_exec();
}

/* at::parallel_for() is a template, which would tie this module to the OpenMP that PyTorch was
 * built with. An iterator's loop, here over a byte for each thread, is compiled into PyTorch. */
at::TensorIterator &iterator_over(int count)
{
    thread_local std::optional<at::TensorIterator> iterator;
    if (!iterator || iterator->numel() != count) {
        at::TensorBase bytes = at::detail::empty_cpu({count}, at::kByte);
        iterator = at::TensorIteratorConfig().add_owned_input(bytes).build();
    }
    return *iterator;
}

void fan_out(void *context, int /*count*/, plait_part *part, void *work) noexcept
{
    auto *iterator = static_cast<at::TensorIterator *>(context);
    const auto *first = static_cast<const char *>(iterator->data_ptr(0));
    auto loop = [=](char **data, const int64_t * /*strides*/, int64_t count, int64_t /*rows*/) {
        for (int64_t i = 0; i < count; i++) {
            part(work, static_cast<int>(data[0] - first + i));
        }
    };
    iterator->for_each(loop, 1);
}

} // namespace

LentThreads::LentThreads()
{
    int count = at::get_num_threads();
    if (count > 1 && !is_forked) {
        plait_lend_threads(count, fan_out, &iterator_over(count));
        are_lent_ = true;
    }
}

LentThreads::~LentThreads()
{
    if (are_lent_) {
        plait_lend_threads(0, nullptr, nullptr);
    }
}

} // namespace plait
