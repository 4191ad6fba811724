/* The real agentjail-parse: how it is confined, and what happens when it fails. */
#include "support.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "git/config.h"
#include "protocol/helper.h"
#include "protocol/parse_client.h"
#include "protocol/request.h"

/* Returns the pid of our only child, or 0. */
static pid_t find_helper(void)
{
    g_autofree char *children = NULL;

    assert_true(g_file_get_contents("/proc/thread-self/children", &children, NULL, NULL));
    return (pid_t)g_ascii_strtoll(children, NULL, 10);
}

static gboolean parses(void)
{
    g_autoptr(GString) text = g_string_new("[a]\nb = c\n");
    g_autoptr(GHashTable) config = aj_git_config_parse(text);

    return config != NULL && g_strcmp0(aj_git_config_get(config, "a.b"), "c") == 0 &&
           aj_parse_check(NULL);
}

/* Returns how many of a file, a socket and a process a child can get. */
static int count_abilities(gboolean confined)
{
    pid_t child = fork();
    int status;

    if (child == 0) {
        if (confined && !aj_helper_confine(&aj_filters[AJ_FILTER_PARSE], NULL, 0, NULL))
            _exit(99);

        int count = (open("/dev/null", O_RDONLY) >= 0) + (socket(AF_UNIX, SOCK_STREAM, 0) >= 0);
        pid_t grandchild = fork();

        if (grandchild > 0)
            waitpid(grandchild, NULL, 0);
        /* Before _exit(), AddressSanitizer would make a call that the filter refuses. */
        syscall(SYS_exit_group, count + (grandchild > 0));
    }
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(WIFEXITED(status));
    return WEXITSTATUS(status);
}

TEST(the_confinement_refuses_files_sockets_and_processes)
{
    assert_int_equal(count_abilities(FALSE), 3);
    assert_int_equal(count_abilities(TRUE), 0);
}

TEST(a_config_without_the_words_starts_no_helper)
{
    aj_parse_stop();
    make_file("config", "[core]\n\tHooksPath = x\n");

    g_autoptr(GHashTable) nothing = aj_git_config_search("config", "include worktree");
    assert_int_equal(g_hash_table_size(nothing), 0);
    assert_int_equal(find_helper(), 0);

    g_autoptr(GHashTable) config = aj_git_config_search("config", "include hookspath");
    assert_string_equal(aj_git_config_get(config, "core.hookspath"), "x");
    assert_int_not_equal(find_helper(), 0);
}

TEST(malformed_input_is_no_failure_and_keeps_the_helper)
{
    g_autoptr(GString) text = g_string_new("[a");

    assert_true(parses());

    pid_t helper = find_helper();
    assert_null(aj_git_config_parse(text));
    assert_false(aj_git_config_set(text, "a.b", NULL));
    assert_true(parses());
    assert_int_equal(find_helper(), helper);
}

TEST(many_settings_under_a_long_name_do_not_exhaust_the_helper)
{
    g_autofree char *name = g_strnfill(AJ_GIT_CONFIG_MAX_BYTES / 2, 'a');
    g_autoptr(GString) text = g_string_new(NULL);

    g_string_printf(text, "[%s]\n", name);
    while (text->len < AJ_GIT_CONFIG_MAX_BYTES - 2)
        g_string_append(text, "b\n");
    assert_null(aj_git_config_parse(text));
    assert_true(aj_parse_check(NULL));
}

TEST(a_helper_that_died_while_idle_is_replaced)
{
    siginfo_t death;

    assert_true(parses());

    pid_t helper = find_helper();
    assert_int_equal(kill(helper, SIGKILL), 0);
    assert_int_equal(waitid(P_PID, helper, &death, WEXITED | WNOWAIT), 0);
    assert_true(parses());
    assert_int_not_equal(find_helper(), helper);
}

TEST(a_failure_is_reported_once_and_the_next_request_gets_a_new_helper)
{
    g_autoptr(GError) error = NULL;

    assert_null(aj_parse(AJ_PARSE_KIND_COUNT, "", 0, NULL));
    assert_int_equal(find_helper(), 0);
    assert_false(aj_parse_check(&error));
    expect_error("an unknown kind", error, "agentjail-parse failed", "does not know");
    assert_true(parses());
}

TEST(an_answer_that_is_late_or_long_or_malformed_stops_the_helper)
{
    static const struct {
        int signal;
        AjRequest request;
        const char *start; /* of the error, or NULL for success */
    } cases[] = {
        { 0, { AJ_PARSE_CONFIG, NULL, AJ_PARSE_ANSWER_TYPE, 100, -1 }, NULL },
        { SIGSTOP,
          { AJ_PARSE_CONFIG, NULL, AJ_PARSE_ANSWER_TYPE, 100, 20 },
          "agentjail-parse gave no" },
        { SIGKILL,
          { AJ_PARSE_CONFIG, NULL, AJ_PARSE_ANSWER_TYPE, 100, -1 },
          "agentjail-parse gave no" },
        { 0, { AJ_PARSE_CONFIG, NULL, AJ_PARSE_ANSWER_TYPE, 1, -1 }, "cannot read the answer" },
        { 0, { AJ_PARSE_CONFIG, NULL, "t", 100, -1 }, "agentjail-parse gave a malformed" },
    };

    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(GError) error = NULL;
        AjRequester helper = { 0 };
        AjRequest request = cases[i].request;

        request.question = g_variant_new_parsed("([byte 0x5b, 0x61, 0x5d, 0x62], @aay [])");
        assert_true(aj_request_start(&helper, AJ_PARSE_NAME, NULL, 0, NULL));
        assert_int_equal(kill(helper.pid, cases[i].signal), 0);

        g_autoptr(GVariant) answer = aj_request_send(&helper, &request, &error);
        expect((answer != NULL) == (cases[i].start == NULL), "row %zu has the wrong result", i);
        expect((helper.pid != 0) == (answer != NULL), "row %zu has the wrong helper", i);
        if (answer == NULL)
            expect_error("a request", error, cases[i].start, "agentjail-parse");
        aj_request_stop(&helper);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_confinement_refuses_files_sockets_and_processes),
        scratch_test(a_config_without_the_words_starts_no_helper),
        cmocka_unit_test(malformed_input_is_no_failure_and_keeps_the_helper),
        cmocka_unit_test(many_settings_under_a_long_name_do_not_exhaust_the_helper),
        cmocka_unit_test(a_helper_that_died_while_idle_is_replaced),
        cmocka_unit_test(a_failure_is_reported_once_and_the_next_request_gets_a_new_helper),
        cmocka_unit_test(an_answer_that_is_late_or_long_or_malformed_stops_the_helper),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
