#include "support.h"

#include "net/names.h"

enum {
    CAPACITY = 65534,
};

static void expect_assigned(AjNames *names, const char *name, const char *expected)
{
    AjAddress address = aj_names_assign(names, name);
    g_autofree char *text = aj_address_format(&address);

    expect_text(name, text, expected);
    expect_text(text, aj_names_find(names, &address), name);
}

TEST(a_name_keeps_its_address_and_no_other_stands_for_it)
{
    static const char *const others[] = { "198.18.0.0", "198.18.0.1", "198.18.0.4",
                                          "198.19.0.2", "10.0.0.2",   "::198.18.0.2" };
    AjNames *names = aj_names_new();

    expect_assigned(names, "a.example", "198.18.0.2");
    expect_assigned(names, "b.example", "198.18.0.3");
    expect_assigned(names, "a.example", "198.18.0.2");
    for (gsize i = 0; i < G_N_ELEMENTS(others); i++) {
        AjAddress address = address_of(others[i]);

        expect_text(others[i], aj_names_find(names, &address), NULL);
    }
    aj_names_free(names);
}

TEST(a_full_table_gives_the_oldest_address_away)
{
    AjNames *names = aj_names_new();

    for (int i = 0; i < CAPACITY - 1; i++) {
        g_autofree char *name = g_strdup_printf("h%d.example", i);

        aj_names_assign(names, name);
    }
    expect_assigned(names, "last.example", "198.18.255.255");
    expect_assigned(names, "new.example", "198.18.0.2");
    expect_assigned(names, "h0.example", "198.18.0.3");
    expect_assigned(names, "h2.example", "198.18.0.4");
    expect_assigned(names, "last.example", "198.18.255.255");
    aj_names_free(names);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_name_keeps_its_address_and_no_other_stands_for_it),
        cmocka_unit_test(a_full_table_gives_the_oldest_address_away),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
