#include "support.h"

#include "common/text.h"
#include "console/key_presses.h"
#include "console/output_filter.h"

#define ESC "\033"
#define CSI ESC "["
#define OSC ESC "]"
#define DCS ESC "P"
#define APC ESC "_"
#define ST ESC "\\"
#define TMUX(inside) DCS "tmux;" inside ST

/* clang-format off */
static const char *const harmless[] = {
    "text\r\n\t\b\a", "é ” Л ✳ ❝ 😐 \xe9\xff\x85", CSI "38:2::1:2:3m", CSI "2J", CSI "?1049h",
    CSI "?2026$p", CSI "?1038h", CSI ">1u", CSI "6n", CSI "c", CSI ">q", CSI "2 q", CSI "14t",
    CSI "22;0;0t", CSI "!p", CSI "62;1\"p", ESC "7", ESC "(B", ESC "c", ESC "%G", ESC "kname" ST,
    OSC "0;✳ title\a", OSC "02;title" ST, OSC "8;id=1;https://a.test/?q" ST, OSC "8;;\a",
    OSC "4;1;?\a", OSC "11;?" ST, OSC "10;#ffffff\a", OSC "104\a", OSC "P1ff0000", OSC "R",
    OSC "7;file:///a\a", OSC "133;A\a", OSC "9;5 tests failed\a", OSC "9;4;1;50\a",
    OSC "99;;done" ST, OSC "777;notify;a;b\a", OSC "66;w=1; " ST, OSC "50;CursorShape=1\a",
    OSC "1337;File=name=YQ==;size=3;width=50%;inline=1:AAAA\a", OSC "1337;File=inline=1;:AA\a",
    OSC "1337;MultipartFile=inline=1\a", OSC "1337;FilePart=AAAA\a", OSC "1337;FileEnd\a",
    DCS "0;1;0q#0;2;0;0;0~~\n-" ST, DCS "$qm" ST, DCS "$q q" ST, DCS "+q4d73;544e" ST,
    APC "Ga=T,f=100,t=d,z=-1;AAAA" ST, APC "Ga=d" ST, APC "Gm=0;" ST,
    TMUX(ESC OSC "9;déjà\a"), TMUX(ESC APC "Gm=1;AA" ESC ST ESC APC "Gm=0;AA" ESC ST),
    DCS OSC "9;done\a" ST,
};

static const char *const harmful[] = {
    OSC "52;c;?\a", OSC "52;;?" ST, OSC "052;c;?\a", OSC "+52;c;?\a", OSC " 52;c;?\a",
    OSC "52c;?\a", OSC "5\r2;c;?\a", OSC "5\1772;c;?\a", OSC "65588;c;?\a", OSC "52;c;AA;?\a",
    OSC "4294967348;c;?\a", OSC "5522;type=read;Lg==" ST, OSC "5113;ac=send" ST,
    OSC "1337;File=name=YQ==:AAAA\a", OSC "1337;File=inline=1;inline=0:AAAA\a",
    OSC "1337;File=name=inline=1:AAAA\a", OSC "1337;File=:;inline=1:\a", OSC "1337;Copy=:AA\a",
    OSC "1337;SetUserVar=a=AA\a", OSC "1337;RequestUpload=format=tgz\a", OSC "50;?\a",
    OSC "50;CursorShape=1;Command=a\a", OSC "3;?WM_NAME\a", OSC "46;log\a", OSC "51;Ea" ST,
    OSC "83;exec a\a", OSC "777;clipboard;a\a", OSC "701;C\a", OSC "9;7;a" ST, OSC "Ia" ST,
    DCS "@kitty-cmd{}" ST, DCS "@kitty-edit|a" ST, DCS "1000p" ST, DCS "2000p" ST,
    DCS "1;1|17/6c73" ST, DCS "+p7874" ST, DCS "$qls\n" ST, DCS "+qls" ST,
    DCS "pL(A1\"ls\")R(L)" ST, DCS "1pR(P)" ST,
    APC "Ga=T,t=f;L2E=" ST, APC "Gt=t;L2E=" ST, APC "Gt=d,t=s;L2E=" ST, APC "\rGt=f;L2E=" ST,
    CSI "21t", CSI "20t", CSI "0021t", CSI "14;21t", CSI "21 t", CSI "8;1;1t", CSI "5i",
    CSI "?4i", CSI "1;1;1;1;1;1*y", CSI "?1;046h", CSI "?5522h", CSI "7n", CSI "12;2]",
    CSI "62\"p", ESC " G", ESC "%@", ESC "G", ESC "}", "\005",
    DCS OSC "52;c;?\a" ST, DCS OSC "5" ST DCS "2;c;" ST, DCS OSC "0;a\a]52;c;?\a" ST,
};

static const char *const changed[][2] = {
    /* Neighbours of a dropped code do not join. */
    { ESC OSC "52;c;?\a]52;c;?\a", "]52;c;?\a" },
    { OSC "5" CSI "21t2;c;?\a", "2;c;?\a" },
    { CSI "2" OSC "52;c;?\a1t", "1t" },
    { "\xc2" CSI "21t\x9d", "\xc2\xbf" },
    /* Control characters inside a code. */
    { CSI "2\r1t", "\r" },
    { ESC "\n]52;c;?\a", "\n" },
    { CSI "1\bm", "\b" CSI "1m" },
    { OSC "5\0302;c;?\a", "\0302;c;?\a" },
    { OSC "52;c;\032text", "\032text" },
    { APC "Ga=T\a,t=f;L2E=" ST, ",t=f;L2E=" ST },
    /* C1 controls: in UTF-8, raw, overlong, and as a part of a character. */
    { "\xc2\x9d" "52;c;?\xc2\x9c", "¿52;c;?¿" },
    { "\x9b" "21t", "\xbf" "21t" },
    { "\xe0\x82\x9b", "\xe0\x82\xbf" },
    { CSI "Ý52", "Ý52" },
    { DCS "qÝ52" ST, DCS "q52" ST },
    /* tmux's passthrough. */
    { TMUX(ESC OSC "52;c;?\a"), TMUX("") },
    { TMUX(ESC OSC "5" ESC "2;c;?\a"), TMUX("") },
    { TMUX(ESC OSC "5") TMUX("2;c;?\a"), TMUX("") TMUX("2;c;?\a") },
    { TMUX(ESC ESC) TMUX("]52"), TMUX("") TMUX("]52") },
    { TMUX(ESC DCS "tmux;" ESC ESC ESC OSC "52;c;?\a" ESC ST), TMUX(ESC ST) },
};
/* clang-format on */

/* Filters in pieces of random size, or at once if `random` is NULL. */
static char *filtered(const char *output, gboolean may_copy, GRand *random)
{
    AjOutputFilter filter = { 0 };
    GString *shown = g_string_new(NULL);

    for (gsize left = strlen(output), piece; left > 0; output += piece, left -= piece) {
        piece = random == NULL ? left : (gsize)g_rand_int_range(random, 1, 9);
        piece = MIN(piece, left);
        aj_output_filter(&filter, output, piece, may_copy, shown);
    }
    return g_string_free(shown, FALSE);
}

static void expect_shown(const char *output, gboolean may_copy, const char *expected)
{
    g_autofree char *framed = g_strconcat("<", output, ">", NULL);
    g_autofree char *wanted = g_strconcat("<", expected, ">", NULL);
    g_autofree char *shown = filtered(framed, may_copy, NULL);

    expect(strcmp(shown, wanted) == 0, "%s became %s", aj_text_escape(framed),
           aj_text_escape(shown));
}

TEST(harmless_codes_pass_unchanged)
{
    for (gsize i = 0; i < G_N_ELEMENTS(harmless); i++)
        expect_shown(harmless[i], FALSE, harmless[i]);
}

TEST(harmful_codes_are_dropped_even_after_a_key)
{
    for (gsize i = 0; i < G_N_ELEMENTS(harmful); i++)
        expect_shown(harmful[i], TRUE, "");
    for (gsize i = 0; i < G_N_ELEMENTS(changed); i++)
        expect_shown(changed[i][0], TRUE, changed[i][1]);
}

TEST(a_write_to_the_clipboard_needs_a_key)
{
    static const char *const writes[][2] = {
        { OSC "52;c;aGk=\a", "" },
        { OSC "52;;aG\r\nk=" ST, "" },
        { OSC "52;c;\a", "" },
        { TMUX(ESC OSC "52;c;aGk=\a"), TMUX("") },
        { DCS OSC "52;c;aGk=\a" ST, "" },
    };

    for (gsize i = 0; i < G_N_ELEMENTS(writes); i++) {
        expect_shown(writes[i][0], TRUE, writes[i][0]);
        expect_shown(writes[i][0], FALSE, writes[i][1]);
    }
}

TEST(a_character_that_was_cut_off_lets_no_control_through_later)
{
    g_autoptr(GString) shown = g_string_new(NULL);
    AjOutputFilter filter = { 0 };

    aj_output_filter(&filter, "\xc3", 1, FALSE, shown);
    aj_output_filter_end(&filter, shown);
    aj_output_filter(&filter, "\x9b", 1, FALSE, shown);
    assert_string_equal(shown->str, "\xc3\xbf");
}

TEST(a_long_code_is_judged_by_its_start)
{
    /* The start and the end around the padding, and the end that is shown, if any of it is. */
    static const char *const cases[][3] = {
        { DCS "q", ST, ST },
        { OSC "1337;File=inline=1:", "\a", "\a" },
        { APC "Gf=100;", CSI "m", ST CSI "m" },
        { OSC "52;c;", "?\a", "\a" },
        { OSC "52;", ";?\a", NULL },
        { OSC, "52;c;?\a", NULL },
        { CSI, "21t", NULL },
        { APC "Gi=", ",t=f;L2E=" ST, NULL },
        { OSC "1337;File=inline=1;size=", ";inline=0:AA\a", NULL },
    };

    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++)
        for (gsize size = AJ_OUTPUT_MAX_HELD - 32; size < AJ_OUTPUT_MAX_HELD + 8; size++) {
            gboolean passes = cases[i][2] != NULL;
            g_autofree char *padding = g_strnfill(size + (passes ? 32 : 0), '0');
            g_autofree char *output = g_strconcat(cases[i][0], padding, cases[i][1], NULL);
            g_autofree char *shown = g_strconcat(cases[i][0], padding, cases[i][2], NULL);

            expect_shown(output, TRUE, passes ? shown : "");
        }
}

TEST(any_split_gives_the_same_output_and_a_second_pass_drops_nothing)
{
    g_autoptr(GRand) random = seeded_random();
    g_autofree char *padding = g_strnfill(AJ_OUTPUT_MAX_HELD, 'A');

    for (int round = 0; round < 5000; round++) {
        g_autofree char *joined =
            g_strconcat(PICK(random, harmless), PICK(random, harmful), PICK(random, changed)[0],
                        PICK(random, harmless), NULL);
        g_autoptr(GByteArray) bytes = mutate(random, joined, strlen(joined));
        g_autofree char *text = g_strndup((const char *)bytes->data, bytes->len);
        g_autoptr(GString) output = g_string_new(text);

        if (round % 8 == 0)
            g_string_insert(output, g_rand_int_range(random, 0, (int)output->len + 1), padding);
        g_string_append(output, "\030" ST);

        g_autofree char *whole = filtered(output->str, round % 2, NULL);
        g_autofree char *split = filtered(output->str, round % 2, random);
        g_autofree char *again = filtered(whole, round % 2, NULL);
        expect(strcmp(whole, split) == 0 && strcmp(whole, again) == 0, "round %d: %s", round,
               aj_text_escape(output->str));
    }
}

static gboolean is_press(const char *input, gsize split)
{
    AjKeyPresses presses = { 0 };

    aj_key_presses_note(&presses, input, split, 1);
    aj_key_presses_note(&presses, input + split, strlen(input) - split, 1);
    return aj_key_presses_are_recent(&presses, 1);
}

TEST(replies_are_no_key_presses)
{
    /* clang-format off */
    static const char *const keys[] = {
        "y", "\r", "\003", "é", ESC, ESC "w", ESC "OA", CSI "1;5C", CSI "15~", CSI "99;5u",
        CSI "<0;10;5m", CSI "M !!", CSI "Iy", OSC "11;rgb:0/0/0\ay", DCS ">|a" ST "y",
    };
    static const char *const replies[] = {
        CSI "12;40R", CSI "1;2R", CSI "I", CSI "O", CSI "?62;4c", CSI "0n", CSI "?1u",
        CSI "?2026;2$y", CSI "?1;0;256S", CSI "4;600;800t", CSI ">4;2m", CSI "<35;10;5M",
        CSI "<64;10;5M", CSI "MCab", ESC "/Z", OSC "11;rgb:0000/0000/0000\a", "\021\023",
        OSC "21;a long reply that echoes the jail's own text\r" ST, DCS ">|XTerm(379)" ST,
        APC "Gi=1;OK" ST, CSI "?64;1;2;6;9;15;16;17;18;21;22;28;29;52c",
        CSI "MC\xc2\xa1!", CSI "MC\xc3\xa1\xc2\x80",
    };
    /* clang-format on */

    for (gsize i = 0; i < G_N_ELEMENTS(keys); i++)
        expect(is_press(keys[i], 0), "%s", aj_text_escape(keys[i]));
    for (gsize i = 0; i < G_N_ELEMENTS(replies); i++) {
        g_autofree char *twice = g_strconcat(replies[i], replies[i], NULL);

        for (gsize split = 2; split <= strlen(twice); split++)
            expect(!is_press(twice, split), "%s at %zu", aj_text_escape(twice), split);
    }
}

TEST(a_key_press_counts_for_two_seconds)
{
    const gint64 second = G_USEC_PER_SEC;
    AjKeyPresses presses = { 0 };

    /* As in vi: the "P" after the Escape key starts no string. */
    aj_key_presses_note(&presses, ESC, 1, 0);
    aj_key_presses_note(&presses, "P", 1, 10 * second);
    aj_key_presses_note(&presses, CSI "I", 3, 11 * second);
    assert_true(aj_key_presses_are_recent(&presses, 11 * second));
    assert_false(aj_key_presses_are_recent(&presses, 12 * second));
}

TEST(only_a_paste_key_asks_to_paste)
{
    /* clang-format off */
    static const char *const keys[] = {
        "\026", "a\026b", ESC "v", ESC "\026", CSI "2;2~", CSI "27;5;118~", CSI "27;6;86~",
        CSI "118;5u", CSI "118;69:1u", CSI "118:86;6u", CSI "118;9u", CSI "1084::118;5u",
        CSI "200~" CSI "201~", CSI "200~a" CSI "201~\026",
    };
    static const char *const others[] = {
        "v", "\003", CSI "2~", CSI "118u", CSI "118;2u", CSI "118;65u", CSI "118;5:3u",
        CSI "99;5u", CSI "1118;5u", CSI "200~a" CSI "201~", CSI "200~\026" CSI "201~", CSI "201~",
        OSC "21;\026" ST, DCS "\026" ST, CSI "M \026\026", CSI "?118;5u", CSI "118;5R",
    };
    /* clang-format on */

    for (gsize i = 0; i < G_N_ELEMENTS(keys); i++)
        expect(aj_key_presses_note(&(AjKeyPresses){ 0 }, keys[i], strlen(keys[i]), 1), "%s",
               aj_text_escape(keys[i]));
    for (gsize i = 0; i < G_N_ELEMENTS(others); i++)
        expect(!aj_key_presses_note(&(AjKeyPresses){ 0 }, others[i], strlen(others[i]), 1), "%s",
               aj_text_escape(others[i]));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(harmless_codes_pass_unchanged),
        cmocka_unit_test(harmful_codes_are_dropped_even_after_a_key),
        cmocka_unit_test(a_write_to_the_clipboard_needs_a_key),
        cmocka_unit_test(a_character_that_was_cut_off_lets_no_control_through_later),
        cmocka_unit_test(a_long_code_is_judged_by_its_start),
        cmocka_unit_test(any_split_gives_the_same_output_and_a_second_pass_drops_nothing),
        cmocka_unit_test(replies_are_no_key_presses),
        cmocka_unit_test(a_key_press_counts_for_two_seconds),
        cmocka_unit_test(only_a_paste_key_asks_to_paste),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
