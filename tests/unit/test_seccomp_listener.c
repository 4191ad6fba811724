#include "support.h"

#include <unistd.h>

#include "jail/seccomp_listener.h"

/* A listener gives neither state at will. One end of a pipe does, once the other is closed. */
static gboolean still_listens_after_one_wake_up(int end)
{
    int ends[2];

    assert_int_equal(pipe(ends), 0);
    close(ends[1 - end]);

    AjSeccompListener *notifier = aj_seccomp_listener_new(ends[end]);
    assert_true(g_main_context_iteration(NULL, FALSE));

    gboolean listens = g_main_context_pending(NULL);
    aj_seccomp_listener_free(notifier);
    return listens;
}

TEST(a_hang_up_ends_the_watch_and_a_passing_error_does_not)
{
    assert_true(still_listens_after_one_wake_up(1));
    assert_false(still_listens_after_one_wake_up(0));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_hang_up_ends_the_watch_and_a_passing_error_does_not),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
