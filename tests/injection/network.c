#include "injection/network.h"

#include "support/cmocka.h"

#include <fcntl.h>
#include <net/if.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

static int usual = -1;
static bool has_moved;

static void raise_loopback(void)
{
    struct ifreq request = {.ifr_name = "lo", .ifr_flags = IFF_UP};
    int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    assert_int_equal(ioctl(fd, SIOCSIFFLAGS, &request), 0);
    close(fd);
}

bool network_enter_private(void)
{
    if (usual < 0) {
        usual = open("/proc/self/ns/net", O_RDONLY | O_CLOEXEC);
    }
    if (usual < 0 || unshare(CLONE_NEWNET) != 0) {
        return false;
    }
    has_moved = true;
    raise_loopback();
    return true;
}

void network_enter_usual(void)
{
    if (has_moved) {
        assert_int_equal(setns(usual, CLONE_NEWNET), 0);
        has_moved = false;
    }
}
