/* What one process of agentjail's leaves for another. The first byte chooses the reader. */
#include <sys/socket.h>

#include "cli/view.h"
#include "common/fd.h"
#include "common/json.h"
#include "common/text.h"
#include "common/tree.h"
#include "fuzz.h"
#include "protocol/broker_protocol.h"
#include "protocol/diff_protocol.h"
#include "protocol/frame.h"
#include "protocol/keeper_protocol.h"
#include "protocol/message.h"
#include "store/record.h"

static void fuzz_json(AjBytes input)
{
    g_autofree char *text = take_text(&input);
    g_autoptr(GHashTable) members = aj_json_parse_flat(text);
    g_autoptr(GString) json = g_string_new(NULL);

    require(members == NULL || g_hash_table_size(members) > 0);

    /* Any text at all can be written, and adds no member or line of its own. */
    aj_json_open(json, NULL, '{');
    aj_json_string(json, "text", text);
    aj_json_close(json, '}');

    g_autoptr(GHashTable) again = aj_json_parse_flat(json->str);
    g_autofree char *valid = g_utf8_make_valid(text, -1);
    require(again != NULL && g_hash_table_size(again) == 1 && strchr(json->str, '\n') == NULL);
    require(g_strcmp0(g_hash_table_lookup(again, "text"), valid) == 0);
}

static void check_shown(const char *text)
{
    g_autofree char *shown = aj_text_escape_short(text, 100);

    require(g_utf8_validate(shown, -1, NULL));
    for (const char *next = shown; *next != '\0'; next = g_utf8_next_char(next))
        require(aj_text_is_plain(g_utf8_get_char(next)));
}

/* The input is repeated to fill a message, so that a short one reaches the last byte too. */
static void receive(AjBytes input, void *message, gsize size)
{
    g_autofree guint8 *sent = g_malloc0(size);
    int pair[2];
    int fd;

    for (gsize i = 0; i < size && input.length > 0; i++)
        sent[i] = input.data[i % input.length];
    require(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) == 0);

    aj_autofd int sender = pair[0];
    aj_autofd int receiver = pair[1];
    require(aj_message_send(sender, sent, size, -1, 0));
    require(aj_message_receive(receiver, message, size, &fd, 0) && fd < 0);
}

static void fuzz_broker_message(AjBytes input)
{
    AjBrokerMessage message;

    receive(input, &message, sizeof message);
    aj_broker_message_clamp(&message);
    require(strlen(message.text) < sizeof message.text);
    check_shown(message.text);
    for (guint i = 0; i < message.address_count; i++) {
        g_autofree char *text = aj_address_format(&message.addresses[i]);
        AjAddress again;

        require(aj_address_parse(text, &again) && aj_address_equal(&again, &message.addresses[i]));
    }
}

static void fuzz_keeper_message(AjBytes input)
{
    AjKeeperMessage message;

    receive(input, &message, sizeof message);
    aj_keeper_message_clamp(&message);
    require(strlen(message.method) < sizeof message.method);
    require(strlen(message.mutation) < sizeof message.mutation);
    require(strlen(message.text) < sizeof message.text);
    check_shown(message.text);
}

/* A frame that is accepted is sent on as the very bytes that it came in. */
static void fuzz_frame(AjBytes input, int type)
{
    g_auto(AjFrame) frame = { 0 };
    gsize size = MIN(input.length, 2 * (gsize)AJ_FRAME_MAX_PACKET);
    char again[2 * AJ_FRAME_MAX_PACKET];
    int pair[2];

    require(socketpair(AF_UNIX, type | SOCK_CLOEXEC, 0, pair) == 0);

    aj_autofd int sender = pair[0];
    aj_autofd int receiver = pair[1];
    require(aj_message_send(sender, input.data, size, -1, 0) && shutdown(sender, SHUT_WR) == 0);
    if (!(type == SOCK_STREAM ? aj_frame_receive(receiver, &frame, NULL)
                              : aj_frame_receive_packet(receiver, &frame)))
        return;

    require(frame.body[frame.length] == '\0' && aj_frame_number(&frame, frame.length / 4) == 0);
    require(aj_frame_send(receiver, &frame, -1, 0));

    gssize length = recv(sender, again, sizeof again, 0);
    require(length > 0 && (gsize)length <= size && memcmp(again, input.data, length) == 0);
    require(type == SOCK_STREAM || (gsize)length == size);
}

static void fuzz_diff_answer(AjBytes input)
{
    g_autoptr(GBytes) bytes = g_bytes_new(input.data, input.length);
    g_autoptr(GVariant) answer = g_variant_ref_sink(
        g_variant_new_from_bytes(G_VARIANT_TYPE(AJ_DIFF_COMMITS_TYPE), bytes, FALSE));

    require(answer != NULL);
    g_variant_unref(g_variant_get_normal_form(answer));
}

static void fuzz_record(AjBytes input)
{
    g_autoptr(GString) data = string_of(input);
    static const AjRecordVersion versions[] = { { "(uuaayaay)", NULL } };
    g_autoptr(GVariant) record = aj_record_unpack(data, versions, "record", NULL);
    g_autoptr(GPtrArray) paths = g_ptr_array_new_with_free_func(g_free);

    if (record == NULL)
        return;
    aj_record_unpack_paths(g_variant_get_child_value(record, 2), paths);
    aj_record_unpack_paths(g_variant_get_child_value(record, 3), paths);

    g_autoptr(GString) again = aj_record_pack(record);
    require(g_string_equal(again, data));
}

static void fuzz_view(AjBytes input)
{
    g_autoptr(AjView) view = aj_view_read_copy(string_of(input), NULL);

    if (view == NULL)
        return;
    for (AjSection section = 0; section < AJ_SECTION_COUNT; section++)
        for (guint i = 0; i < view->policy->rules[section]->len; i++)
            g_free(aj_rule_describe(view->policy->rules[section]->pdata[i]));

    g_autoptr(AjView) again = aj_view_read_copy(aj_view_write_copy(view), NULL);
    require(again != NULL && g_hash_table_size(again->reach) == g_hash_table_size(view->reach));
}

void fuzz(AjBytes input)
{
    guint reader = aj_bytes_take_number(&input, 1);

    if (reader == 'j')
        fuzz_json(input);
    else if (reader == 'b')
        fuzz_broker_message(input);
    else if (reader == 'k')
        fuzz_keeper_message(input);
    else if (reader == 'f' || reader == 'p')
        fuzz_frame(input, reader == 'f' ? SOCK_STREAM : SOCK_SEQPACKET);
    else if (reader == 'd')
        fuzz_diff_answer(input);
    else if (reader == 'r')
        fuzz_record(input);
    else if (reader == 'v')
        fuzz_view(input);
}
