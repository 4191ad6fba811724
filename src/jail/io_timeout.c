#include "jail/io_timeout.h"

#include <sys/time.h>

enum {
    TIMEOUT_US = 20000,
};

static void do_nothing(int signal)
{
    (void)signal;
}

static gboolean catch_alarm(void)
{
    static const struct sigaction interrupt = { .sa_handler = do_nothing };
    sigset_t alarm;

    sigemptyset(&alarm);
    sigaddset(&alarm, SIGALRM);
    return sigaction(SIGALRM, &interrupt, NULL) == 0 && sigprocmask(SIG_UNBLOCK, &alarm, NULL) == 0;
}

gboolean aj_io_timeout(gboolean armed)
{
    static gboolean caught;
    const struct timeval interval = { 0, armed ? TIMEOUT_US : 0 };

    caught = caught || catch_alarm();
    return caught && setitimer(ITIMER_REAL, &(struct itimerval){ interval, interval }, NULL) == 0;
}
