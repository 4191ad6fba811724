#include "support.h"

#include "common/hostname.h"
#include "helpers/broker/dns_packet.h"

/* Id 0x1234, recursion desired, one question and one additional record. */
#define HEADER "\x12\x34\1\0\0\1\0\0\0\0\0\1"
#define NAME "\3Www\7example\0"
#define TYPE_A "\0\1\0\1"
#define TYPE_AAAA "\0\x1c\0\1"
#define EDNS "\0\0\x29\x10\0\0\0\0\0\0\0"
#define BYTES(literal) literal, sizeof(literal) - 1

/* On a copy of the exact size, so that a sanitizer sees a read past the end. */
static gboolean parse(const void *packet, gsize length, AjDnsQuery *query)
{
    g_autofree guint8 *exact = g_memdup2(packet, MAX(length, 1));

    return aj_dns_parse_query(exact, length, query);
}

static void expect_reply(const char *packet, gsize length, const AjAddress *address,
                         const char *reply, gsize reply_length)
{
    AjDnsQuery query;

    expect(parse(packet, length, &query), "the query was refused");
    assert_string_equal(query.name, "Www.example");
    aj_dns_make_reply(&query, address);
    assert_int_equal(query.length, reply_length);
    assert_memory_equal(query.packet, reply, reply_length);
}

TEST(an_address_query_gets_one_record)
{
    AjAddress address = address_of("198.18.0.2");

    expect_reply(BYTES(HEADER NAME TYPE_A EDNS), &address,
                 BYTES("\x12\x34\x85\x80\0\1\0\1\0\0\0\0" NAME TYPE_A "\xc0\x0c" TYPE_A
                       "\0\0\0\x3c\0\4\xc6\x12\0\2"));
}

TEST(another_type_gets_an_empty_answer)
{
    AjAddress address = address_of("198.18.0.2");

    expect_reply(BYTES(HEADER NAME TYPE_AAAA EDNS), &address,
                 BYTES("\x12\x34\x85\x80\0\1\0\0\0\0\0\0" NAME TYPE_AAAA));
}

TEST(a_refused_name_does_not_exist)
{
    expect_reply(BYTES(HEADER NAME TYPE_A EDNS), NULL,
                 BYTES("\x12\x34\x85\x83\0\1\0\0\0\0\0\0" NAME TYPE_A));
}

TEST(an_ipv6_address_answers_only_its_own_type)
{
    expect_reply(BYTES(HEADER NAME TYPE_AAAA), &aj_loopback_v6,
                 BYTES("\x12\x34\x85\x80\0\1\0\1\0\0\0\0" NAME TYPE_AAAA "\xc0\x0c" TYPE_AAAA
                       "\0\0\0\x3c\0\x10\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\1"));
    expect_reply(BYTES(HEADER NAME TYPE_A), &aj_loopback_v6,
                 BYTES("\x12\x34\x85\x80\0\1\0\0\0\0\0\0" NAME TYPE_A));
}

#define TYPE_TXT "\0\x10\0\1"
#define TEXT_RECORD "\xc0\x0c" TYPE_TXT "\0\0\0\5\0\3\2hi"

TEST(of_a_servers_reply_only_whole_answers_pass)
{
    static const char reply[] =
        "\x99\x99\x81\x80\0\1\0\1\0\0\0\1\3www\7example\0" TYPE_TXT TEXT_RECORD EDNS;

    for (gsize length = 0; length < sizeof reply; length++) {
        g_autofree guint8 *exact = g_memdup2(reply, MAX(length, 1));
        gboolean is_whole = length >= sizeof reply - sizeof EDNS;
        AjDnsQuery query;

        assert_true(parse(BYTES(HEADER NAME TYPE_TXT), &query));

        AjBytes records = aj_dns_adopt_reply(&query, (AjBytes){ exact, length, FALSE });
        assert_int_equal(records.length, is_whole ? sizeof TEXT_RECORD - 1 : 0);
        assert_memory_equal(query.packet,
                            is_whole ? "\x12\x34\x85\x80\0\1\0\1\0\0\0\0" NAME TYPE_TXT
                                     : "\x12\x34\x85\x82\0\1\0\0\0\0\0\0" NAME TYPE_TXT,
                            query.length);
    }
}

TEST(odd_bytes_in_a_label_cannot_pass_for_another_name)
{
    AjDnsQuery query;

    assert_true(parse(BYTES(HEADER "\5w.x\0\n\7example\0" TYPE_A), &query));
    assert_string_equal(query.name, "w\\046x\\000\\010.example");
    assert_null(aj_hostname_normalize(query.name, strlen(query.name)));
}

TEST(only_one_whole_plain_question_is_taken)
{
    static const char whole[] = HEADER NAME TYPE_A;
    static const struct {
        const char *what;
        gsize offset;
        char byte;
    } changes[] = {
        { "a reply", 2, '\x81' },
        { "an update", 2, '\x28' },
        { "no question", 5, 0 },
        { "two questions", 5, 2 },
        { "a compression pointer", 12, '\xc0' },
    };
    AjDnsQuery query;

    for (gsize length = 0; length < sizeof whole - 1; length++)
        expect(!parse(whole, length, &query), "%zu bytes were taken", length);
    for (gsize i = 0; i < G_N_ELEMENTS(changes); i++) {
        char packet[AJ_DNS_MAX_PACKET] = HEADER NAME TYPE_A;

        packet[changes[i].offset] = changes[i].byte;
        expect(!parse(packet, sizeof packet, &query), "%s was taken", changes[i].what);
    }
}

static gboolean parse_labels(int count, int last_length, AjDnsQuery *query)
{
    g_autoptr(GString) packet = g_string_new_len(BYTES(HEADER));

    for (int i = 1; i <= count; i++) {
        int length = i == count ? last_length : 63;

        g_string_append_c(packet, length);
        while (length-- > 0)
            g_string_append_c(packet, 'a');
    }
    g_string_append_len(packet, "\0" TYPE_A, sizeof("\0" TYPE_A) - 1);
    return parse(packet->str, packet->len, query);
}

TEST(labels_and_names_have_limits)
{
    AjDnsQuery query;

    assert_true(parse_labels(4, 61, &query));
    assert_int_equal(strlen(query.name), 253);
    assert_false(parse_labels(4, 62, &query));
    assert_false(parse_labels(1, 64, &query));
    assert_false(parse_labels(20, 63, &query));
}

TEST(a_damaged_query_is_dropped_or_answered_within_bounds)
{
    g_autoptr(GRand) random = seeded_random();
    guint answered = 0;

    for (int round = 0; round < 20000; round++) {
        g_autoptr(GByteArray) packet = mutate(random, BYTES(HEADER NAME TYPE_A EDNS));
        AjDnsQuery query;

        if (!parse(packet->data, packet->len, &query))
            continue;
        assert_true(query.length <= packet->len && g_str_is_ascii(query.name));
        aj_dns_make_reply(&query, &aj_loopback_v4);
        assert_true(query.length <= AJ_DNS_MAX_PACKET);
        assert_memory_equal(query.packet, packet->data, 2);
        answered++;
    }
    assert_true(answered > 1000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_address_query_gets_one_record),
        cmocka_unit_test(another_type_gets_an_empty_answer),
        cmocka_unit_test(a_refused_name_does_not_exist),
        cmocka_unit_test(an_ipv6_address_answers_only_its_own_type),
        cmocka_unit_test(of_a_servers_reply_only_whole_answers_pass),
        cmocka_unit_test(odd_bytes_in_a_label_cannot_pass_for_another_name),
        cmocka_unit_test(only_one_whole_plain_question_is_taken),
        cmocka_unit_test(labels_and_names_have_limits),
        cmocka_unit_test(a_damaged_query_is_dropped_or_answered_within_bounds),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
