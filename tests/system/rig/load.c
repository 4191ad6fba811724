/*
 * Makes network load, faster than Python can. Each mode prints how many tries succeeded, and how
 * many were refused; any other outcome ends it with status 1.
 *
 *     load serve ADDRESS PORT           an echo server
 *     load hold HOST PORT COUNT         connections that are all open at once
 *     load visit HOST PORT COUNT        connections, a few at a time
 *     load knock ADDRESS FIRST COUNT    connect() to distinct addresses and ports
 *     load ask DOMAIN FIRST COUNT       lookups of distinct names
 */
#include <arpa/inet.h>
#include <err.h>
#include <errno.h>
#include <netdb.h>
#include <resolv.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/resource.h>
#include <unistd.h>

enum {
    MESSAGE_BYTES = 64,
    BATCH = 50,
    MOST_HELD = 10000,
};

static int succeeded;
static int refused;

static struct sockaddr_in resolve(const char *host, int port)
{
    struct addrinfo *found;

    if (getaddrinfo(host, NULL, &(struct addrinfo){ .ai_family = AF_INET }, &found) != 0)
        errx(1, "cannot resolve %s", host);

    struct sockaddr_in address = *(struct sockaddr_in *)found->ai_addr;
    address.sin_port = htons(port);
    freeaddrinfo(found);
    return address;
}

static void watch(int poller, int fd)
{
    if (epoll_ctl(poller, EPOLL_CTL_ADD, fd, &(struct epoll_event){ EPOLLIN, { .fd = fd } }) < 0)
        err(1, "epoll_ctl");
}

static void serve(struct sockaddr_in address)
{
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    int poller = epoll_create1(0);
    struct epoll_event event;
    char block[MESSAGE_BYTES];

    setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int));
    if (bind(listener, (struct sockaddr *)&address, sizeof address) < 0 ||
        listen(listener, MOST_HELD) < 0)
        err(1, "listen");
    watch(poller, listener);
    puts("ready");
    fflush(stdout);

    while (epoll_wait(poller, &event, 1, -1) == 1) {
        if (event.data.fd == listener) {
            watch(poller, accept(listener, NULL, NULL));
            continue;
        }

        ssize_t length = read(event.data.fd, block, sizeof block);
        if (length <= 0 || write(event.data.fd, block, length) != length)
            close(event.data.fd);
    }
    err(1, "epoll_wait");
}

static void compose(char message[MESSAGE_BYTES], int number)
{
    snprintf(message, MESSAGE_BYTES, "%0*d", MESSAGE_BYTES - 1, number);
}

/* Returns the socket, or -1 if the connection was reset. */
static int dial_and_send(struct sockaddr_in address, int number)
{
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    char message[MESSAGE_BYTES];

    /* An orderly close would leave the port waiting, and the ports would run out. */
    setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){ 1, 0 }, sizeof(struct linger));
    compose(message, number);
    if (connect(fd, (struct sockaddr *)&address, sizeof address) == 0 &&
        write(fd, message, sizeof message) == sizeof message)
        return fd;
    if (errno != ECONNRESET)
        err(1, "connection %d", number);
    close(fd);
    return -1;
}

static void expect_echo(int fd, int number)
{
    char sent[MESSAGE_BYTES];
    char echo[MESSAGE_BYTES];
    ssize_t length = fd < 0 ? -1 : recv(fd, echo, sizeof echo, MSG_WAITALL);

    compose(sent, number);
    if (fd < 0 || (length < 0 && errno == ECONNRESET))
        refused++;
    else if (length == sizeof echo && memcmp(echo, sent, sizeof echo) == 0)
        succeeded++;
    else
        errx(1, "connection %d got %zd bytes that are not its own", number, length);
}

static void hold(struct sockaddr_in address, int first, int count)
{
    static int held[MOST_HELD];

    for (int i = 0; i < count; i++)
        held[i] = dial_and_send(address, first + i);
    for (int i = 0; i < count; i++)
        expect_echo(held[i], first + i);
    for (int i = 0; i < count; i++)
        close(held[i]);
}

static void knock(struct sockaddr_in address, int first, int count)
{
    in_addr_t base = ntohl(address.sin_addr.s_addr);
    int fd = socket(AF_INET, SOCK_STREAM, 0);

    for (int i = first; i < first + count; i++) {
        address.sin_addr.s_addr = htonl(base + i % 2);
        address.sin_port = htons(10000 + i / 2);
        if (connect(fd, (struct sockaddr *)&address, sizeof address) == 0 || errno != EPERM)
            err(1, "knock %d", i);
        refused++;
    }
}

/* Sends raw DNS queries. With getaddrinfo(), the client would use most of the time. */
static void ask(const char *domain, int first, int count)
{
    int fd = socket(AF_INET, SOCK_DGRAM, 0);
    unsigned char packet[NS_PACKETSZ];
    char name[NS_MAXDNAME];

    if (res_init() < 0 ||
        connect(fd, (struct sockaddr *)&_res.nsaddr_list[0], sizeof _res.nsaddr_list[0]) < 0)
        err(1, "resolver");

    for (int batch = first; batch < first + count; batch += BATCH) {
        for (int i = batch; i < batch + BATCH; i++) {
            snprintf(name, sizeof name, "n%06d.%s", i, domain);
            send(fd, packet,
                 res_mkquery(QUERY, name, C_IN, T_A, NULL, 0, NULL, packet, sizeof packet), 0);
        }
        for (int i = 0; i < BATCH; i++) {
            if (recv(fd, packet, sizeof packet, 0) < NS_HFIXEDSZ)
                err(1, "lookup");
            if ((packet[3] & 0xf) == NXDOMAIN)
                refused++;
            else
                succeeded += packet[7]; /* the number of answers */
        }
    }
}

int main(int argc, char **argv)
{
    struct rlimit limit;
    int number = atoi(argv[3]);
    int count = argc > 4 ? atoi(argv[4]) : 0;

    getrlimit(RLIMIT_NOFILE, &limit);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){ limit.rlim_max, limit.rlim_max });
    signal(SIGPIPE, SIG_IGN);

    if (strcmp(argv[1], "serve") == 0) {
        serve(resolve(argv[2], number));
    } else if (strcmp(argv[1], "hold") == 0) {
        hold(resolve(argv[2], number), 0, count);
    } else if (strcmp(argv[1], "visit") == 0) {
        struct sockaddr_in address = resolve(argv[2], number);

        for (int first = 0; first < count; first += BATCH)
            hold(address, first, BATCH);
    } else if (strcmp(argv[1], "knock") == 0) {
        knock(resolve(argv[2], 0), number, count);
    } else {
        ask(argv[2], number, count);
    }
    printf("%d %d\n", succeeded, refused);
    return 0;
}
