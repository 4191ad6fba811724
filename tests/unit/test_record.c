#include "support.h"

#include "store/record.h"

static GVariant *add_count(GVariant *record)
{
    const char *name;

    g_variant_get(record, "(u&s)", NULL, &name);
    return g_variant_new("(usx)", 2, name, (gint64)7);
}

static GVariant *put_name_in_list(GVariant *record)
{
    const char *names[2] = { NULL };
    gint64 count;

    g_variant_get(record, "(u&sx)", NULL, &names[0], &count);
    return g_variant_new("(ux^as)", 3, count, names);
}

static const AjRecordVersion versions[] = {
    { "(us)", add_count },
    { "(usx)", put_name_in_list },
    { "(uxas)", NULL },
};

static GVariant *save_and_load(const char *text, GError **error)
{
    assert_true(aj_record_save(scratch, "record", g_variant_new_parsed(text), NULL));
    return aj_record_load(scratch, "record", versions, error);
}

TEST(each_older_version_is_upgraded_to_the_current_one)
{
    static const char *const cases[][2] = {
        { "(@u 1, 'a')", "(3, 7, ['a'])" },
        { "(@u 2, 'b', @x 8)", "(3, 8, ['b'])" },
        { "(@u 3, @x 9, ['c', 'd'])", "(3, 9, ['c', 'd'])" },
    };

    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(GVariant) record = save_and_load(cases[i][0], NULL);

        expect(record != NULL, "%s was refused", cases[i][0]);

        g_autofree char *text = g_variant_print(record, FALSE);
        expect_text(cases[i][0], text, cases[i][1]);
    }
}

TEST(a_newer_or_damaged_record_is_refused)
{
    static const char *const cases[] = {
        "(@u 4, @x 9, ['c'])",
        "(@u 0, 'a')",
        "(@u 1, @x 9, ['c'])",
        "(@y 1,)",
    };

    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(GError) error = NULL;

        assert_null(save_and_load(cases[i], &error));
        expect_error(cases[i], error, scratch, "damaged, or from a newer agentjail");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(each_older_version_is_upgraded_to_the_current_one),
        scratch_test(a_newer_or_damaged_record_is_refused),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
