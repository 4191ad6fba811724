#include "support.h"

#include "helpers/broker/requests.h"

#define DIALLED "shop.example"
#define BYTES(literal) literal, sizeof(literal) - 1

enum {
    ONE_RECORD = 16384,
};

/* On a copy of the exact size, so that a sanitizer sees a read past the end. */
static AjServerNameCheck inspect(const void *data, gsize length, char **other)
{
    g_autofree guint8 *exact = g_memdup2(data, MAX(length, 1));
    g_autofree char *claimed = NULL;
    AjServerNameCheck verdict =
        aj_server_name_inspect(exact, length, DIALLED, &(AjFraming){ 0 }, &claimed);
    expect(claimed == NULL ||
               (verdict == AJ_SERVER_NAME_REFUSED && g_utf8_validate(claimed, -1, NULL)),
           "a name that is not text, or came without a refusal");
    if (other != NULL)
        *other = g_steal_pointer(&claimed);
    return verdict;
}

/* Wherever the bytes are cut, no early verdict differs, and at most `harmless` are sent on. */
static void expect_at_every_split(const char *label, const char *data, gsize length, gsize harmless,
                                  AjServerNameCheck expected, const char *expected_other)
{
    g_autofree char *other = NULL;
    AjServerNameCheck verdict = inspect(data, length, &other);

    expect(verdict == expected, "%s: verdict %d, not %d", label, verdict, expected);
    expect_text(label, other, expected_other);
    for (gsize cut = 0; cut < length; cut++) {
        verdict = inspect(data, cut, NULL);
        expect(verdict == expected || verdict == AJ_SERVER_NAME_INCOMPLETE ||
                   (verdict == AJ_SERVER_NAME_UNDECIDED && cut <= harmless),
               "%s: verdict %d after %zu bytes", label, verdict, cut);
    }
}

static void append_counted(GString *bytes, int size, const char *data, gsize length)
{
    while (size-- > 0)
        g_string_append_c(bytes, (char)(length >> 8 * size));
    g_string_append_len(bytes, data, (gssize)length);
}

/* `names` has commas between the names of one extension. A '0' stands for a NUL. */
static void append_server_names(GString *extensions, const char *names)
{
    g_auto(GStrv) each = g_strsplit(names, ",", -1);
    g_autoptr(GString) list = g_string_new(NULL);
    g_autoptr(GString) extension = g_string_new(NULL);

    for (char **name = each; *name != NULL; name++) {
        gsize length = strlen(*name);

        g_string_append_c(list, 0);
        append_counted(list, 2, g_strdelimit(*name, "0", '\0'), length);
    }
    append_counted(extension, 2, list->str, list->len);
    g_string_append_len(extensions, "\0\0", 2);
    append_counted(extensions, 2, extension->str, extension->len);
}

/* `names` has spaces between extensions. */
static GString *client_hello(const char *names, gsize record_size)
{
    g_auto(GStrv) lists = g_strsplit(names, " ", -1);
    g_autoptr(GString) extensions = g_string_new_len(BYTES("\0\x2b\0\3\2\3\4")); /* TLS 1.3 */
    g_autoptr(GString) body = g_string_new("\3\3thirty-two bytes, none at random");
    g_autoptr(GString) message = g_string_new("\1");
    GString *records = g_string_new(NULL);

    for (char **list = lists; *list != NULL; list++)
        append_server_names(extensions, *list);
    append_counted(body, 1, BYTES("resumed"));
    append_counted(body, 2, BYTES("\x13\1"));
    append_counted(body, 1, BYTES("\0"));
    append_counted(body, 2, extensions->str, extensions->len);
    append_counted(message, 3, body->str, body->len);

    for (gsize at = 0; at < message->len; at += record_size) {
        g_string_append(records, "\x16\3\1");
        append_counted(records, 2, message->str + at, MIN(record_size, message->len - at));
    }
    return records;
}

TEST(every_name_in_a_hello_counts_however_it_is_cut)
{
    static const char *const cases[][2] = {
        /* the names, and the one that is refused */
        { DIALLED, NULL },
        { "SHOP.Example.", NULL },
        { "", NULL },
        { DIALLED "," DIALLED, NULL },
        { "other.example", "other.example" },
        { "my" DIALLED, "my" DIALLED },
        { DIALLED ".test", DIALLED ".test" },
        { DIALLED "0.test", DIALLED "\ufffd.test" },
        { DIALLED ",other.example", "other.example" },
        { "other.example," DIALLED, "other.example" },
        { DIALLED " other.example", "other.example" },
    };
    static const gsize record_sizes[] = { 1, 2, 3, 4, 5, 50, ONE_RECORD };

    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
        for (gsize j = 0; j < G_N_ELEMENTS(record_sizes); j++) {
            g_autoptr(GString) hello = client_hello(cases[i][0], record_sizes[j]);

            expect_at_every_split(cases[i][0], hello->str, hello->len, 5,
                                  cases[i][1] == NULL ? AJ_SERVER_NAME_ACCEPTED
                                                      : AJ_SERVER_NAME_REFUSED,
                                  cases[i][1]);
        }
    }
}

TEST(a_hello_with_stray_records_is_refused)
{
    static const struct {
        const char *what;
        gssize offset;
        const char *record;
        gsize length;
    } cases[] = {
        { "an alert first", 0, BYTES("\x15\3\1\0\2\1\x5a") },
        { "a change of cipher first", 0, BYTES("\x14\3\1\0\1\1") },
        { "an empty record first", 0, BYTES("\x16\3\1\0\0") },
        { "data in between", 5 + 50, BYTES("\x17\3\1\0\1x") },
    };

    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(GString) hello = client_hello(DIALLED, 50);

        g_string_insert_len(hello, cases[i].offset, cases[i].record, (gssize)cases[i].length);
        expect_at_every_split(cases[i].what, hello->str, hello->len, 5, AJ_SERVER_NAME_REFUSED,
                              NULL);
    }
}

TEST(a_length_that_overruns_its_container_is_refused)
{
    /* Back from the name: the low bytes of its length, the list's, the extension's and the sum. */
    static const gsize distances[] = { 1, 4, 6, 17 };

    for (gsize i = 0; i < G_N_ELEMENTS(distances); i++) {
        g_autoptr(GString) hello = client_hello(DIALLED, ONE_RECORD);

        hello->str[hello->len - strlen(DIALLED) - distances[i]]++;
        assert_int_equal(inspect(hello->str, hello->len, NULL), AJ_SERVER_NAME_REFUSED);
    }
}

static void expect_request(const char *text, AjServerNameCheck verdict, const char *other)
{
    gsize blank = strspn(text, "\r\n");

    expect_at_every_split(text, text, strlen(text), blank + strcspn(text + blank, "\n"), verdict,
                          other);
}

TEST(a_request_for_the_dialled_host_is_accepted)
{
    static const char *const requests[] = {
        "GET / HTTP/1.1\r\nHost: " DIALLED "\r\n\r\n",
        "GET / HTTP/1.1\nhOST:\tSHOP.example.:8080 \n\n",
        "GET / HTTP/1.0\r\n\r\n",
        "GET http://" DIALLED ":80/a HTTP/1.1\r\nHost: " DIALLED "\r\n\r\n",
        "GET /?to=http://other.example HTTP/1.1\r\nX-Host: other.example\r\n\r\n",
        "POST / HTTP/1.1\r\nHost: " DIALLED "\r\n\r\nHost: other.example\r\n",
    };

    for (gsize i = 0; i < G_N_ELEMENTS(requests); i++)
        expect_request(requests[i], AJ_SERVER_NAME_ACCEPTED, NULL);
}

TEST(a_request_for_another_host_is_refused)
{
    static const char *const requests[] = {
        "GET / HTTP/1.1\r\nHost: other.example\r\n\r\n",
        "\r\nget\t/\thttp/1.1\nHOST : other.example:80\n\n",
        "GET / HTTP/1.1\r\nHost: " DIALLED "\r\nHost: other.example\r\n\r\n",
        "GET http://other.example/ HTTP/1.1\r\nHost: " DIALLED "\r\n\r\n",
        "GET http://other.example#@" DIALLED " HTTP/1.1\r\n\r\n",
        "CONNECT other.example:443 HTTP/1.1\r\n\r\n",
        "GET http://other.example/\r\n",
    };

    for (gsize i = 0; i < G_N_ELEMENTS(requests); i++)
        expect_request(requests[i], AJ_SERVER_NAME_REFUSED, "other.example");
}

TEST(a_head_that_servers_read_differently_is_refused)
{
    expect_request("GET / HTTP/1.1\r\nHost: " DIALLED "\r\n .test\r\n\r\n", AJ_SERVER_NAME_REFUSED,
                   NULL);
    expect_request("GET / HTTP/1.1\r\nA: b\rHost: other.example\r\n\r\n", AJ_SERVER_NAME_REFUSED,
                   NULL);
}

TEST(a_lone_cr_in_the_request_line_cannot_hide_a_host)
{
    expect_request("GET / HTTP/1.1\rHost: other.example\r\n\r\n", AJ_SERVER_NAME_REFUSED, NULL);
}

TEST(a_head_that_never_ends_is_refused_at_the_limit)
{
    static const char *const starts[] = { "GET /", "GET / HTTP/1.1\r\nA: ", "\x16\3\1\xff\xff\1" };

    for (gsize i = 0; i < G_N_ELEMENTS(starts); i++) {
        g_autofree char *padding = g_strnfill(AJ_SERVER_NAME_LIMIT, 'a');
        g_autofree char *text = g_strconcat(starts[i], padding, NULL);

        assert_in_range(inspect(text, AJ_SERVER_NAME_LIMIT - 1, NULL), AJ_SERVER_NAME_UNDECIDED,
                        AJ_SERVER_NAME_INCOMPLETE);
        assert_int_equal(inspect(text, AJ_SERVER_NAME_LIMIT, NULL), AJ_SERVER_NAME_REFUSED);
    }
}

/* The cut at no bytes is a client that waits for its server to speak first. */
TEST(other_protocols_are_never_held_up)
{
    static const struct {
        const char *protocol;
        const char *bytes;
        gsize length;
    } cases[] = {
        { "SSH", BYTES("SSH-2.0-OpenSSH_9.2p1 Debian-2\r\n") },
        { "SMTP", BYTES("EHLO other.example\r\n") },
        { "Redis", BYTES("*1\r\n$4\r\nPING\r\n") },
        { "PostgreSQL", BYTES("\0\0\0\x08\x04\xd2\x16\x2f") },
        { "git", BYTES("002egit-upload-pack /a.git\0host=" DIALLED "\0"
                       "0014command=ls-refs\n") },
        { "MQTT", BYTES("\x10\x0c\0\4MQTT\4\2\0\x3c\0\0") },
        { "a little-endian length of 22", BYTES("\x16\0\0\0\7\0\0\0") },
        { "a little-endian length of 21", BYTES("\x15\0\0\0\7\0\0\0") },
    };

    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
        for (gsize cut = 0; cut < cases[i].length; cut++) {
            AjServerNameCheck verdict = inspect(cases[i].bytes, cut, NULL);

            expect(verdict == AJ_SERVER_NAME_UNDECIDED || verdict == AJ_SERVER_NAME_ACCEPTED,
                   "%s: verdict %d after %zu bytes", cases[i].protocol, verdict, cut);
        }
        expect(inspect(cases[i].bytes, cases[i].length, NULL) == AJ_SERVER_NAME_ACCEPTED,
               "%s was not accepted", cases[i].protocol);
    }
}

TEST(a_verdict_on_damaged_bytes_does_not_depend_on_the_cut)
{
    g_autoptr(GRand) random = seeded_random();
    g_autoptr(GString) whole = client_hello(DIALLED, ONE_RECORD);
    g_autoptr(GString) fragmented = client_hello(DIALLED " other.example", 20);
    g_autoptr(GString) request =
        g_string_new("GET http://" DIALLED "/ HTTP/1.1\r\nHost: " DIALLED ":80\r\nA: b\r\n\r\n");
    const GString *originals[] = { whole, fragmented, request };

    for (int round = 0; round < 30000; round++) {
        const GString *original = PICK(random, originals);
        g_autoptr(GByteArray) bytes = mutate(random, original->str, original->len);
        AjServerNameCheck early =
            inspect(bytes->data, g_rand_int_range(random, 0, (gint32)bytes->len), NULL);
        AjServerNameCheck late = inspect(bytes->data, bytes->len, NULL);

        expect(early == late || early == AJ_SERVER_NAME_UNDECIDED ||
                   early == AJ_SERVER_NAME_INCOMPLETE,
               "round %d: verdict %d, then %d", round, early, late);
    }
}

/* Feeds the bytes in pieces of `step`, and returns how many had passed at the refusal, or -1. */
static gssize find_refusal(const char *text, gsize step)
{
    AjRequests requests = { 0 };
    gsize checked = 0;

    for (gsize end = 0, used; end < strlen(text); checked += used) {
        g_autofree char *other = NULL;

        end = MIN(end + step, strlen(text));
        if (aj_requests_inspect(&requests, (const guint8 *)text + checked, end - checked, DIALLED,
                                &used, &other) == AJ_SERVER_NAME_REFUSED)
            return (gssize)(checked + used);
    }
    return -1;
}

#define OWN "POST / HTTP/1.1\r\nHost: " DIALLED "\r\n"
#define CHUNKED OWN "Transfer-Encoding: Chunked\r\n\r\n"
#define OTHER "GET / HTTP/1.1\r\nHost: b\r\n\r\n" /* 27 bytes */

TEST(a_later_request_is_checked_and_a_body_is_not)
{
    static const char *const earlier[] = {
        OWN "\r\n" OWN "\r\n",
        "GET / HTTP/1.0\n\n",
        OWN "Upgrade: websocket\r\n\r\n",
        OWN "content-length: 27\r\n\r\n" OTHER,
        CHUNKED "1b;a=b\r\n" OTHER "\r\n1\r\n\n\r\n0\r\nA: b\r\n\r\n",
    };

    for (gsize i = 0; i < G_N_ELEMENTS(earlier); i++) {
        g_autofree char *text = g_strconcat(earlier[i], "\r\n" OTHER, NULL);

        for (gsize step = 1; step <= strlen(text); step++)
            assert_int_equal(find_refusal(text, step), strlen(earlier[i]));
    }
    assert_int_equal(find_refusal(OWN "Upgrade: websocket\r\n\r\n\x81\x9b" OTHER, 1), -1);
}

TEST(a_body_whose_end_is_unclear_is_refused)
{
    static const char *const texts[] = {
        OWN "Content-Length: 1\r\nContent-Length: 2\r\n\r\n",
        OWN "Content-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n",
        OWN "Content-Length : 1\r\n\r\n",
        OWN "Content-Length: +1\r\n\r\n",
        OWN "Transfer-Encoding: identity\r\n\r\n",
        CHUNKED "1\na",
        CHUNKED "1\r\na\n",
        CHUNKED "1\r\nab\r\n",
        CHUNKED "0x1\r\n",
        CHUNKED "0\r\nA: b\r\r\n",
    };

    for (gsize i = 0; i < G_N_ELEMENTS(texts); i++)
        expect(find_refusal(texts[i], 1) >= 0, "accepted: %s", texts[i]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_name_in_a_hello_counts_however_it_is_cut),
        cmocka_unit_test(a_hello_with_stray_records_is_refused),
        cmocka_unit_test(a_length_that_overruns_its_container_is_refused),
        cmocka_unit_test(a_request_for_the_dialled_host_is_accepted),
        cmocka_unit_test(a_request_for_another_host_is_refused),
        cmocka_unit_test(a_head_that_servers_read_differently_is_refused),
        cmocka_unit_test(a_lone_cr_in_the_request_line_cannot_hide_a_host),
        cmocka_unit_test(a_head_that_never_ends_is_refused_at_the_limit),
        cmocka_unit_test(a_later_request_is_checked_and_a_body_is_not),
        cmocka_unit_test(a_body_whose_end_is_unclear_is_refused),
        cmocka_unit_test(other_protocols_are_never_held_up),
        cmocka_unit_test(a_verdict_on_damaged_bytes_does_not_depend_on_the_cut),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
