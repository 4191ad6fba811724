#include "support.h"

#include <errno.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/fd.h"
#include "protocol/frame.h"

typedef struct {
    int sender;
    int receiver;
} Pair;

static Pair pair_of(int type)
{
    int ends[2];

    assert_int_equal(socketpair(AF_UNIX, type, 0, ends), 0);
    return (Pair){ ends[0], ends[1] };
}

static void pair_clear(Pair *pair)
{
    aj_fd_clear(&pair->sender);
    aj_fd_clear(&pair->receiver);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Pair, pair_clear)

static const char sample[] = "\1\0\x22\x11\x66\x55\x44\x33\x08\0\0\0\4\3\2\1\7\0\0\0";

TEST(a_frame_is_little_endian)
{
    g_auto(Pair) pair = pair_of(SOCK_STREAM);
    char bytes[99];

    assert_true(
        aj_frame_send(pair.sender, AJ_NUMBERS_FRAME(0x1122, 0x33445566, 0x01020304, 7), -1, 0));
    assert_int_equal(read(pair.receiver, bytes, sizeof bytes), sizeof sample - 1);
    assert_memory_equal(bytes, sample, sizeof sample - 1);
}

TEST(a_stream_may_arrive_a_byte_at_a_time)
{
    /* A read never joins two packets, so each read here gets one byte. */
    g_auto(Pair) pair = pair_of(SOCK_SEQPACKET);
    g_auto(AjFrame) frame = { 0 };

    for (gsize i = 0; i < sizeof sample - 1; i++)
        assert_int_equal(write(pair.sender, &sample[i], 1), 1);
    assert_true(aj_frame_receive(pair.receiver, &frame, NULL));
    assert_true(frame.kind == 0x1122 && frame.id == 0x33445566 && frame.length == 8);
    assert_int_equal(aj_frame_number(&frame, 0), 0x01020304);
    assert_int_equal(aj_frame_number(&frame, 1), 7);
    assert_int_equal(aj_frame_number(&frame, 2), 0);
}

TEST(a_descriptor_stays_with_its_frame)
{
    g_auto(Pair) pair = pair_of(SOCK_STREAM);
    g_auto(AjFrame) frame = { 0 };

    for (guint32 id = 0; id < 3; id++)
        assert_true(aj_frame_send(pair.sender, AJ_TEXT_FRAME(16, id, "text"),
                                  id == 1 ? pair.sender : -1, 0));
    for (guint32 id = 0; id < 3; id++) {
        aj_autofd int fd = -1;

        assert_true(aj_frame_receive(pair.receiver, &frame, &fd));
        assert_true(frame.id == id && (fd >= 0) == (id == 1));
        assert_string_equal(frame.body, "text");
    }
}

static gpointer receive_one(gpointer pair)
{
    AjFrame *frame = g_new0(AjFrame, 1);

    aj_frame_receive(((Pair *)pair)->receiver, frame, NULL);
    return frame;
}

TEST(the_largest_body_passes_and_a_larger_one_is_not_sent)
{
    g_auto(Pair) pair = pair_of(SOCK_STREAM);
    g_autofree char *text = g_strnfill(AJ_FRAME_MAX_BODY + 1, 'x');
    GThread *reader = g_thread_new(NULL, receive_one, &pair);

    assert_false(aj_frame_send(pair.sender, AJ_TEXT_FRAME(16, 0, text), -1, 0));
    assert_int_equal(errno, E2BIG);
    assert_true(aj_frame_send(pair.sender, AJ_TEXT_FRAME(16, 0, text + 1), -1, 0));

    g_autofree AjFrame *frame = g_thread_join(reader);
    assert_true(g_strcmp0(frame->body, text + 1) == 0);
    aj_frame_clear(frame);
}

TEST(a_bad_frame_is_refused_with_its_reason)
{
    static const struct {
        const char *bytes;
        gsize size;
        int on_stream; /* the errno, or 0 */
        int in_packet;
    } rows[] = {
        { "\1\0\x10\0\0\0\0\0\1\0\0\0x", 13, 0, 0 },
        { "", 0, EPIPE, EPIPE },
        { "\1\0\x10\0\0", 5, EPIPE, EBADMSG },
        { "\1\0\x10\0\0\0\0\0\2\0\0\0x", 13, EPIPE, EBADMSG },
        { "\1\0\x10\0\0\0\0\0\0\0\0\0x", 13, 0, EBADMSG },
        { "\2\0\x10\0\0\0\0\0\0\0\0\0", 12, EPROTO, EPROTO },
        { "\1\0\x10\0\0\0\0\0\1\0\x80\0", 12, EBADMSG, EBADMSG },
        { "\1\0\x10\0\0\0\0\0\xff\xff\xff\xff", 12, EBADMSG, EBADMSG },
    };

    for (gsize i = 0; i < 2 * G_N_ELEMENTS(rows); i++) {
        gboolean is_stream = i % 2 == 0;
        g_auto(Pair) pair = pair_of(is_stream ? SOCK_STREAM : SOCK_SEQPACKET);
        g_auto(AjFrame) frame = { 0 };

        assert_int_equal(write(pair.sender, rows[i / 2].bytes, rows[i / 2].size), rows[i / 2].size);
        aj_fd_clear(&pair.sender);

        gboolean received = is_stream ? aj_frame_receive(pair.receiver, &frame, NULL)
                                      : aj_frame_receive_packet(pair.receiver, &frame);
        int failure = received ? 0 : errno;
        expect(failure == (is_stream ? rows[i / 2].on_stream : rows[i / 2].in_packet),
               "case %zu gave errno %d", i, failure);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_frame_is_little_endian),
        cmocka_unit_test(a_stream_may_arrive_a_byte_at_a_time),
        cmocka_unit_test(a_descriptor_stays_with_its_frame),
        cmocka_unit_test(the_largest_body_passes_and_a_larger_one_is_not_sent),
        cmocka_unit_test(a_bad_frame_is_refused_with_its_reason),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
