/* Preloaded, it cuts TCP_INFO short as Linux did before 5.4. */
#include <linux/tcp.h>
#include <netinet/in.h>
#include <stddef.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#define KNOWN_BYTES offsetof(struct tcp_info, tcpi_rcv_ooopack)

int getsockopt(int fd, int level, int optname, void *optval, socklen_t *optlen)
{
    if (level == IPPROTO_TCP && optname == TCP_INFO && *optlen > KNOWN_BYTES) {
        *optlen = KNOWN_BYTES;
    }
    return (int)syscall(SYS_getsockopt, fd, level, optname, optval, optlen);
}
