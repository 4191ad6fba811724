#include "support.h"

#include "policy/quantity.h"
#include "policy/reader.h"

/* Each rule as "LINE SECTION SUBJECT=VALUE", with '|' between them. NULL after an error. */
static char *read_bytes(const char *bytes, gsize length, GError **error)
{
    g_autoptr(GPtrArray) rules =
        aj_read_profile(bytes, length, "p.ini", AJ_LAYER_PROFILES, &context, error);
    if (rules == NULL)
        return NULL;

    GString *text = g_string_new(NULL);
    for (guint i = 0; i < rules->len; i++) {
        const AjRule *rule = rules->pdata[i];
        g_autofree char *value = aj_rule_format_value(rule);

        g_string_append_printf(text, "%s%u %s %s=%s", i == 0 ? "" : "|", rule->origin.line,
                               aj_section_name(rule->section), rule->subject, value);
    }
    return g_string_free(text, FALSE);
}

static void expect_rules(const char *text, const char *expected)
{
    g_autoptr(GError) error = NULL;
    g_autofree char *rules = read_bytes(text, strlen(text), &error);

    expect_text(text, rules != NULL ? rules : error->message, expected);
}

static void expect_refused(const char *text, guint line, const char *part)
{
    g_autoptr(GError) error = NULL;
    g_autofree char *rules = read_bytes(text, strlen(text), &error);
    g_autofree char *place = g_strdup_printf("p.ini:%u: ", line);

    expect_error(text, error, place, part);
    assert_null(rules);
}

TEST(one_rule_reads_the_same_however_it_is_saved)
{
    static const char *const forms[] = {
        "[network]\na.example = allow\n",
        "[network]\na.example=allow",
        "\xef\xbb\xbf[network]\na.example = allow\n",
        "[network]\r\na.example = allow\r\n",
        "[network]\ra.example = allow\r",
        "\t[ network ]\t\n\ta.example\t=\tallow\t\n\n \n",
        "[network] # why\na.example = allow # why = deny\n",
        "[network] ; why\na.example = allow\t; why\n",
        "[network]\na.example = allow # caf\xe9\n",
        "[network]\n\"a.example\" = 'allow'\n",
        "[network]\n“a.example” = ‘allow’\n",
        "[network]\na.example\u00a0=\u00a0allow\u200b\n",
        "[NetWork]\nA.Example. = ALLOW\n",
    };

    for (gsize i = 0; i < G_N_ELEMENTS(forms); i++)
        expect_rules(forms[i], "2 network a.example=allow");
}

TEST(utf16_is_read_in_both_byte_orders_only_with_a_mark)
{
    static const char *const encodings[] = { "UTF-16LE", "UTF-16BE" };

    for (gsize i = 0; i < G_N_ELEMENTS(encodings); i++) {
        gsize length = 0;
        g_autofree char *bytes = g_convert("\ufeff[filesystem]\r\n/é🔑 = hide\r\n", -1, encodings[i],
                                           "UTF-8", NULL, &length, NULL);
        g_autofree char *whole = read_bytes(bytes, length, NULL);
        g_autoptr(GError) cut_short = NULL;
        g_autoptr(GError) unmarked = NULL;

        expect_text(encodings[i], whole, "2 filesystem /é🔑=hide");
        assert_null(read_bytes(bytes, length - 1, &cut_short));
        expect_error(encodings[i], cut_short, "p.ini:1: ", "not a text file; save it as UTF-8");
        assert_null(read_bytes(bytes + 2, length - 2, &unmarked));
        expect_error(encodings[i], unmarked, "p.ini:1: ", "not a text file; save it as UTF-8");
    }
}

TEST(a_nul_does_not_cut_a_file_short)
{
    static const char bytes[] = "[filesystem]\n/a = read\n\0/a/key = hide\n";
    g_autoptr(GError) error = NULL;

    assert_null(read_bytes(bytes, sizeof bytes - 1, &error));
    expect_error(bytes, error, "p.ini:", "not a text file");
}

TEST(lines_give_their_rules)
{
    static const struct {
        const char *text;
        const char *rules;
    } cases[] = {
        { "", "" },
        { "# only\n; comments\n\n[network]\n", "" },
        { "\n# x\r\n[network]\r\n\r\n* = deny", "5 network *=deny" },
        { "[network]\n[::1]:5432 = allow", "2 network localhost:5432=allow" },
        { "[network]\n[2001:db8::1] = ask", "2 network [2001:db8::1]=ask" },
        { "[network]\na.example = Allow \t PRIVATE", "2 network a.example=allow private" },
        { "[network]\nhttps://A.example/ = allow", "2 network a.example:443=allow" },
        { "[network]\n$API_URL = allow", "2 network api.example:443=allow" },
        { "[network]\n$UNSET = allow\n$EMPTY = allow", "" },
        { "[network]\n* = ask\n* = ASK", "2 network *=ask|3 network *=ask" },
        { "[filesystem]\n/a#b;c = read", "2 filesystem /a#b;c=read" },
        { "[filesystem]\n\"/a = b # c\" = hide", "2 filesystem /a = b # c=hide" },
        { "[filesystem]\n/Ada's Files = write # it's", "2 filesystem /Ada's Files=write" },
        { "[filesystem]\n../ui = copy", "2 filesystem /home/ada/ui=copy" },
        { "[filesystem]\n*.pem = protect", "2 filesystem /home/ada/shop/*.pem=protect" },
        { "[filesystem]\n$UNSET/a = write\n~ = read", "3 filesystem /home/ada=read" },
        { "[filesystem]\n$TOOLS = read\n/opt/tools = hide",
          "2 filesystem /opt/tools=read|3 filesystem /opt/tools=hide" },
        { "[environment]\nOpts = SET A=b", "2 environment Opts=set A=b" },
        { "[environment]\nA = set \" x # y\"", "2 environment A=set \" x # y\"" },
        { "[environment]\nA = set", "2 environment A=set \"\"" },
        { "[environment]\na = pass\nA = drop", "2 environment a=pass|3 environment A=drop" },
        { "[syscalls]\n@Debug = allow", "2 syscalls @debug=allow" },
        { "[syscalls]\nmount = deny", "2 syscalls mount=deny" },
        { "[JAIL]\nNetwork = None", "2 jail network=none" },
        { "[limits]\ntime = 2h", "2 limits time=2h" },
        { "[profile]\ninclude = a\ninclude = b", "2 profile include=a|3 profile include=b" },
    };

    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++)
        expect_rules(cases[i].text, cases[i].rules);
}

TEST(mistakes_are_named_with_their_line)
{
    static const struct {
        const char *text;
        guint line;
        const char *part;
    } cases[] = {
        { "a = read", 1, "in no section" },
        { "\r\n\r\n[network", 3, "write [SECTION]" },
        { "[network]\na.example", 2, "no '='" },
        { "[network]\n= allow", 2, "nothing before" },
        { "[network]\na.example =", 2, "no verdict" },
        { "[network]\na.example = allow#why", 2, "unknown verdict" },
        { "[network]\na.example = read", 2, "unknown verdict" },
        { "[network]\nlocalhost:* = allow", 2, "name each port" },
        { "[network]\nhttps://a.example/docs = allow", 2, "whole host" },
        { "[network]\na.example = allow\n\nA.EXAMPLE. = deny", 4, "line 2 already says 'allow'" },
        { "[filesystem]\na = read\n[jail]\n[filesystem]\n./a/ = write", 5, "line 2 already" },
        { "[filesystem]\n\"a = read", 2, "quotes" },
        { "[filesystem]\ncaf\xe9 = hide", 2, "not valid UTF-8" },
        { "[filesystem]\n~bob/a = read", 2, "cannot expand" },
        { "[filesystem]\n${TOOLS = read", 2, "cannot read the variable" },
        { "[filesystem]\n$UNSET = bogus", 2, "unknown verdict" },
        { "[environment]\nA = production", 2, "NAME = set VALUE" },
        { "[environment]\nA B = pass", 2, "not a variable's name" },
        { "[environment]\nA_* = set 1", 2, "pattern cannot be set" },
        { "[environment]\nAGENTJAIL = drop", 2, "run's id" },
        { "[environment]\nA = set 1\nA = set 2", 3, "already says 'set 1'" },
        { "[syscalls]\nmount = allow", 2, "cannot be changed" },
        { "[syscalls]\nclone3 = allow", 2, "cannot be changed" },
        { "[syscalls]\n@core = deny", 2, "cannot be changed" },
        { "[jail]\nnetwork = none\nnetwork = host", 3, "already says 'none'" },
        { "[profile]\ncommand = sh -c 'open", 2, "open quote" },
        { "[profile]\ncommand =", 2, "empty" },
        { "[limits]\ntime = soon", 2, "not a time" },
    };

    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++)
        expect_refused(cases[i].text, cases[i].line, cases[i].part);
}

TEST(a_misspelling_gets_the_nearest_word)
{
    static const struct {
        const char *text;
        const char *nearest;
    } cases[] = {
        { "\n[netwrok]", "did you mean [network]?" },
        { "\n[env]", "did you mean [environment]?" },
        { "[jail]\nhoem = ephemeral", "did you mean 'home'?" },
        { "[jail]\nhome = persistant", "did you mean 'persistent'?" },
        { "[profile]\nincludes = git", "did you mean 'include'?" },
        { "[limits]\ntimeout = 1h", "did you mean 'time'?" },
        { "[filesystem]\na = readonly", "did you mean 'read'?" },
        { "[network]\n* = alow", "did you mean 'allow'?" },
        { "[environment]\nA = pas", "did you mean 'pass'?" },
        { "[syscalls]\nptarce = allow", "did you mean 'ptrace'?" },
        { "[syscalls]\ndebug = allow", "did you mean '@debug'?" },
    };

    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++)
        expect_refused(cases[i].text, 2, cases[i].nearest);
}

TEST(a_file_holds_ten_thousand_rules_and_no_more)
{
    g_autoptr(GString) text = g_string_new("[network]\n");

    for (int i = 0; i < 10000; i++)
        g_string_append_printf(text, "h%d.example = allow\n", i);

    g_autofree char *rules = read_bytes(text->str, text->len, NULL);
    assert_non_null(rules);
    g_string_append(text, "last.example = allow\n");
    expect_refused(text->str, 10002, "10,000 rules");
}

TEST(durations_take_units)
{
    static const struct {
        const char *text;
        gint64 milliseconds;
    } cases[] = {
        { "90", 90000 },      { "90s", 90000 },      { "1ms", 1 },
        { "0.5", 500 },       { "10 Min", 600000 },  { "1.5 hours", 5400000 },
        { "1h30m", 5400000 }, { "1h 30m", 5400000 }, { "365d", 31536000000 },
    };

    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
        gint64 parsed = 0;

        expect(aj_duration_parse(cases[i].text, &parsed, NULL) && parsed == cases[i].milliseconds,
               "%s gave %" G_GINT64_FORMAT, cases[i].text, parsed);
    }
}

TEST(other_durations_are_refused)
{
    static const char *const texts[] = {
        "",       "s",   "0",    "-1",  "0.1ms", "366d",    "1h30",
        "1.2.3s", "1e3", "0x10", "inf", "1,5h",  "2 weeks", "99999999999999999999999h",
    };

    for (gsize i = 0; i < G_N_ELEMENTS(texts); i++) {
        g_autoptr(GError) error = NULL;
        gint64 parsed;

        assert_false(aj_duration_parse(texts[i], &parsed, &error));
        expect_error(texts[i], error, "'", texts[i]);
    }
}

TEST(sizes_and_counts_are_read_as_people_write_them)
{
    static const struct {
        AjQuantityParser parse;
        const char *text;
        gint64 number; /* 0 where it is refused */
    } cases[] = {
        { aj_size_parse, "8G", 8LL << 30 },  { aj_size_parse, "8 GiB", 8LL << 30 },
        { aj_size_parse, "8gb", 8LL << 30 }, { aj_size_parse, "1.5Mi", 3 << 19 },
        { aj_size_parse, "2048k", 2 << 20 }, { aj_size_parse, "1048576", 1 << 20 },
        { aj_size_parse, "1T", 1LL << 40 },  { aj_size_parse, "", 0 },
        { aj_size_parse, "G", 0 },           { aj_size_parse, "1,5G", 0 },
        { aj_size_parse, "8GG", 0 },         { aj_size_parse, "0%", 0 },
        { aj_size_parse, "1e9", 0 },         { aj_size_parse, "99999999999999999999T", 0 },
        { aj_cpus_parse, "4", 4000 },        { aj_cpus_parse, "0.29", 290 },
        { aj_cpus_parse, "50%", 0 },         { aj_cpus_parse, "nan", 0 },
        { aj_tasks_parse, "4096", 4096 },    { aj_tasks_parse, "-1", 0 },
        { aj_tasks_parse, "4k", 0 },
    };

    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
        gint64 number = 0;

        expect(cases[i].parse(cases[i].text, &number, NULL) == (cases[i].number != 0) &&
                   number == cases[i].number,
               "%s", cases[i].text);
    }
}

TEST(a_damaged_profile_gives_rules_or_a_placed_error)
{
    static const char text[] =
        "[profile]\ncommand = sh -c 'x'\n[filesystem]\n“${A:-~/é}/*” = hide # c\n"
        "[network]\n[2001:db8::]/32:* = deny\nhttps://u@a.example:8/ = ask\n"
        "[environment]\nA = set 'b'\n[limits]\ntime = 1h 2.5m\n";
    g_autoptr(GRand) random = seeded_random();

    for (int round = 0; round < 5000; round++) {
        g_autoptr(GByteArray) damaged = mutate(random, text, sizeof text - 1);
        g_autofree char *exact = g_memdup2(damaged->data, damaged->len);
        g_autoptr(GError) error = NULL;
        g_autofree char *rules = read_bytes(exact, damaged->len, &error);

        if (rules == NULL)
            expect_error("a damaged profile", error, "p.ini:", ": ");
        else
            assert_null(error);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_rule_reads_the_same_however_it_is_saved),
        cmocka_unit_test(utf16_is_read_in_both_byte_orders_only_with_a_mark),
        cmocka_unit_test(a_nul_does_not_cut_a_file_short),
        cmocka_unit_test(lines_give_their_rules),
        cmocka_unit_test(mistakes_are_named_with_their_line),
        cmocka_unit_test(a_misspelling_gets_the_nearest_word),
        cmocka_unit_test(a_file_holds_ten_thousand_rules_and_no_more),
        cmocka_unit_test(durations_take_units),
        cmocka_unit_test(other_durations_are_refused),
        cmocka_unit_test(sizes_and_counts_are_read_as_people_write_them),
        cmocka_unit_test(a_damaged_profile_gives_rules_or_a_placed_error),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
