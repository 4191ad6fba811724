#include "support.h"

#include <poll.h>
#include <sys/resource.h>
#include <sys/un.h>
#include <unistd.h>

#include "common/fd.h"
#include "common/socket.h"

static const struct sockaddr_un place = { AF_UNIX, "socket" };

static int new_socket(void)
{
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0);

    expect(fd >= 0, "no socket");
    return fd;
}

static int visit(void)
{
    int client = new_socket();

    assert_int_equal(connect(client, (const struct sockaddr *)&place, sizeof place), 0);
    return client;
}

static gboolean is_ready(int fd)
{
    return poll(&(struct pollfd){ fd, POLLIN, 0 }, 1, 0) > 0;
}

static void assert_serves(int listener)
{
    aj_autofd int client = visit();
    aj_autofd int accepted = aj_socket_accept(listener, NULL);

    assert_true(accepted >= 0 && !is_ready(client));
}

/* Takes every number that is free, for as long as the call lasts. */
static int accept_with_a_full_table(int listener)
{
    int fillers[64];
    gsize count = 0;
    struct rlimit limit;

    assert_int_equal(getrlimit(RLIMIT_NOFILE, &limit), 0);
    assert_int_equal(
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){ G_N_ELEMENTS(fillers), limit.rlim_max }), 0);
    while ((fillers[count] = dup(listener)) >= 0)
        count++;

    int accepted = aj_socket_accept(listener, NULL);

    while (count > 0)
        close(fillers[--count]);
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &limit), 0);
    return accepted;
}

TEST(a_client_for_which_no_descriptor_is_left_is_turned_away_and_not_kept_waiting)
{
    aj_autofd int listener = new_socket();

    assert_int_equal(bind(listener, (const struct sockaddr *)&place, sizeof place), 0);
    assert_int_equal(listen(listener, 1), 0);
    assert_serves(listener);

    for (int round = 0; round < 2; round++) {
        aj_autofd int client = visit();

        assert_true(is_ready(listener));
        assert_int_equal(accept_with_a_full_table(listener), -1);
        assert_true(is_ready(client) && !is_ready(listener));
    }
    assert_serves(listener);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(a_client_for_which_no_descriptor_is_left_is_turned_away_and_not_kept_waiting),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
