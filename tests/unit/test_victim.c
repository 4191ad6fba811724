#include "support.h"

#include "limits/victim.h"

/* Each process is "PID:PARENT:MEMORY", largest first. Process 2 is the command. */
static char *choose(const char *tree, gint64 excess)
{
    g_auto(GStrv) words = g_strsplit(tree, " ", -1);
    g_autoptr(GArray) processes = g_array_new(FALSE, FALSE, sizeof(AjProcess));
    GString *pids = g_string_new(NULL);

    for (char **word = words; *word != NULL; word++) {
        char *end = NULL;
        AjProcess process = { .pid = (pid_t)strtol(*word, &end, 10) };

        process.parent = (pid_t)strtol(end + 1, &end, 10);
        process.memory = strtol(end + 1, NULL, 10);
        g_array_append_val(processes, process);
    }

    g_autoptr(GPtrArray) victims = aj_victims_for_memory(processes, 2, excess);
    for (guint i = 0; i < victims->len; i++)
        g_string_append_printf(pids, "%s%d", i == 0 ? "" : " ",
                               ((AjProcess *)victims->pdata[i])->pid);
    return g_string_free(pids, FALSE);
}

TEST(the_largest_die_first_and_the_agent_last)
{
    static const struct {
        const char *why;
        const char *tree;
        gint64 excess;
        const char *victims;
    } rows[] = {
        { "one is enough", "3:2:500 4:2:300 2:1:200", 100, "3" },
        { "more are needed", "3:2:500 4:2:300 2:1:200", 600, "3 4" },
        { "the agent is the largest", "2:1:600 3:2:300 4:2:100", 50, "3" },
        { "the others are not enough", "2:1:600 3:2:300 4:2:100", 900, "3 4" },
        { "the agent has nearly all", "2:1:950 3:2:50", 10, "2" },
        { "the agent is behind two wrappers", "4:3:600 5:4:380 2:1:10 3:2:10", 50, "5" },
        { "a shell with two children wraps neither", "3:2:600 4:2:390 2:1:10", 50, "3" },
        { "the command has ended", "3:1:600 4:1:400", 50, "3" },
        { "there is no excess", "3:2:600 2:1:400", -1, "" },
        { "there is no process", "", 50, "" },
    };

    for (gsize i = 0; i < G_N_ELEMENTS(rows); i++) {
        g_autofree char *victims = choose(rows[i].tree, rows[i].excess);

        expect_text(rows[i].why, victims, rows[i].victims);
    }
}

TEST(too_many_tasks_spare_only_a_command_that_fits)
{
    assert_true(aj_victim_for_tasks(&(AjProcess){ .pid = 3, .tasks = 1 }, 2, 10));
    assert_false(aj_victim_for_tasks(&(AjProcess){ .pid = 2, .tasks = 10 }, 2, 10));
    assert_true(aj_victim_for_tasks(&(AjProcess){ .pid = 2, .tasks = 11 }, 2, 10));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_largest_die_first_and_the_agent_last),
        cmocka_unit_test(too_many_tasks_spare_only_a_command_that_fits),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
