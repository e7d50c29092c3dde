/* PyTorch's own threads, which are idle while the thread that leads them waits for Plait. */
#pragma once

namespace plait {

/* While this exists, they share in the host collectives that this thread moves on. */
class LentThreads {
  public:
    LentThreads();
    LentThreads(const LentThreads &) = delete;
    LentThreads &operator=(const LentThreads &) = delete;
    ~LentThreads();

  private:
    bool are_lent_ = false;
};

} // namespace plait
