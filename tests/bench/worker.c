/*
 * The work inside each sandbox. For each line it does one job, and prints the seconds taken:
 *   get N PATH   N connections to bench.test, each with its lookup, through $http_proxy if set
 *   first N      the same to /small, each with a name that it has never asked for
 *   hold N       opens N more, and keeps them
 *   names N      looks up N names that it has never asked for
 *   loopback N   N connections to itself
 *   spawn N      forks and runs /bin/true N times
 *   sh COMMAND
 */
#include <arpa/inet.h>
#include <err.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static const struct addrinfo hints = { .ai_socktype = SOCK_STREAM };
static char host[64] = "bench.test";
static char proxy_host[256];
static char proxy_port[16];
static char proxy_login[1024];

static void find_proxy(void)
{
    const char *url = getenv("http_proxy");
    const char *at = url == NULL ? NULL : strrchr(url, '@');

    if (url == NULL ||
        sscanf(at != NULL ? at + 1 : url + strlen("http://"), "%255[^:]:%15[0-9]", proxy_host,
               proxy_port) != 2 ||
        at == NULL)
        return;

    /* NOLINTNEXTLINE(cert-env33-c) */
    FILE *header = popen("login=${http_proxy#*//}; printf 'Proxy-Authorization: Basic %s\\r\\n' "
                         "\"$(printf %s \"${login%@*}\" | base64 -w0)\"",
                         "r");
    if (header == NULL || fgets(proxy_login, sizeof proxy_login, header) == NULL ||
        pclose(header) != 0)
        errx(1, "cannot encode the proxy's login");
}

static int dial(void)
{
    struct addrinfo *found;

    if (getaddrinfo(*proxy_port ? proxy_host : host, *proxy_port ? proxy_port : "80", &hints,
                    &found) != 0)
        errx(1, "no such host");

    for (const struct addrinfo *each = found; each != NULL; each = each->ai_next) {
        int fd = socket(each->ai_family, SOCK_STREAM, 0);

        if (connect(fd, each->ai_addr, each->ai_addrlen) == 0) {
            freeaddrinfo(found);
            return fd;
        }
        close(fd);
    }
    err(1, "cannot connect");
}

/* The connection stays open. */
static int get(const char *path, const char *connection)
{
    static char block[1 << 18];
    int fd = dial();

    dprintf(fd, "GET %s%s HTTP/1.1\r\nHost: %s\r\n%sConnection: %s\r\n\r\n",
            *proxy_port ? "http://bench.test" : "", path, host, proxy_login, connection);

    ssize_t length = read(fd, block, 4096);
    block[length > 0 ? length : 0] = '\0';

    const char *size = strcasestr(block, "content-length:");
    const char *end = strstr(block, "\r\n\r\n");
    if (strncmp(block, "HTTP/1.1 200", 12) != 0 || size == NULL || end == NULL)
        errx(1, "a bad reply: %.200s", block);
    for (long left = strtol(size + 15, NULL, 10) - (block + length - end - 4); left > 0;
         left -= length)
        if ((length = read(fd, block, sizeof block)) <= 0)
            errx(1, "a reply was cut short");
    return fd;
}

static void take_new_name(void)
{
    static unsigned number;

    snprintf(host, sizeof host, "n%u.bench.test", number++);
}

static void get_from_new_name(void)
{
    take_new_name();
    close(get("/small", "close"));
}

static void look_up_new_name(void)
{
    struct addrinfo *found;

    take_new_name();
    if (getaddrinfo(host, NULL, &hints, &found) != 0)
        errx(1, "cannot look up %s", host);
    freeaddrinfo(found);
}

static void connect_to_itself(void)
{
    static struct sockaddr_in address = { .sin_family = AF_INET };
    static int server = -1;
    socklen_t length = sizeof address;

    if (server < 0) {
        address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
        server = socket(AF_INET, SOCK_STREAM, 0);
        if (bind(server, (struct sockaddr *)&address, length) < 0 || listen(server, 1) < 0 ||
            getsockname(server, (struct sockaddr *)&address, &length) < 0)
            err(1, "cannot listen");
    }

    int client = socket(AF_INET, SOCK_STREAM, 0);
    setsockopt(client, SOL_SOCKET, SO_LINGER, &(struct linger){ 1, 0 }, sizeof(struct linger));
    if (connect(client, (struct sockaddr *)&address, length) < 0)
        err(1, "cannot connect");

    int accepted = accept(server, NULL, NULL);
    close(client);
    close(accepted);
}

static void spawn(char *const *command)
{
    int status;

    if (fork() == 0) {
        execv(command[0], command);
        _exit(1);
    }
    if (wait(&status) < 0 || status != 0)
        errx(1, "%s failed", command[0]);
}

static void work(char *line)
{
    const char *job = strsep(&line, " ");
    long count = strcmp(job, "sh") == 0 ? 1 : strtol(strsep(&line, " "), NULL, 10);

    for (; count > 0; count--) {
        if (strcmp(job, "get") == 0)
            close(get(line, "close"));
        else if (strcmp(job, "first") == 0)
            get_from_new_name();
        else if (strcmp(job, "hold") == 0)
            get("/small", "keep-alive");
        else if (strcmp(job, "names") == 0)
            look_up_new_name();
        else if (strcmp(job, "loopback") == 0)
            connect_to_itself();
        else if (strcmp(job, "spawn") == 0)
            spawn((char *[]){ "/bin/true", NULL });
        else
            spawn((char *[]){ "/bin/sh", "-c", line, NULL });
    }
}

int main(void)
{
    struct timespec start;
    struct timespec end;
    struct rlimit limit;
    char line[1024];

    getrlimit(RLIMIT_NOFILE, &limit);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){ limit.rlim_max, limit.rlim_max });
    find_proxy();
    while (fgets(line, sizeof line, stdin) != NULL) {
        line[strcspn(line, "\n")] = '\0';
        clock_gettime(CLOCK_MONOTONIC, &start);
        work(line);
        clock_gettime(CLOCK_MONOTONIC, &end);
        printf("%.9f\n",
               (double)(end.tv_sec - start.tv_sec) + (double)(end.tv_nsec - start.tv_nsec) / 1e9);
        fflush(stdout);
    }
    return 0;
}
