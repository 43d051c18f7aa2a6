/* Preloaded, it makes any kernel look like one without SCTP. */
#include <errno.h>
#include <netinet/in.h>
#include <sys/syscall.h>
#include <unistd.h>

int socket(int domain, int type, int protocol)
{
    if (IPPROTO_SCTP == protocol) {
        errno = EPROTONOSUPPORT;
        return -1;
    }
    return syscall(SYS_socket, domain, type, protocol);
}
