#include "helpers/broker/dns_packet.h"

#include "common/bytes.h"

enum {
    HEADER_LENGTH = 12,
    LONGEST_LABEL = 63,
    LONGEST_NAME = 255,
    TYPE_A = 1,
    CLASS_INTERNET = 1,
    FLAGS_REPLY_OR_OPCODE = 0xf800,
    NO_SUCH_NAME = 3,
    TIME_TO_LIVE = 60,
};

static void append_label(GString *name, AjBytes label)
{
    if (name->len > 0)
        g_string_append_c(name, '.');
    for (gsize i = 0; i < label.length; i++) {
        char byte = (char)label.data[i];

        if (g_ascii_isalnum(byte) || byte == '-' || byte == '_')
            g_string_append_c(name, byte);
        else
            g_string_append_printf(name, "\\%03u", label.data[i]);
    }
}

gboolean aj_dns_parse_query(const guint8 *packet, gsize length, AjDnsQuery *query)
{
    AjBytes bytes = { packet, length, FALSE };
    AjBytes header = aj_bytes_take(&bytes, HEADER_LENGTH);
    g_autoptr(GString) name = g_string_new(NULL);
    AjBytes label;

    aj_bytes_take(&header, 2);
    if ((aj_bytes_take_number(&header, 2) & FLAGS_REPLY_OR_OPCODE) != 0 ||
        aj_bytes_take_number(&header, 2) != 1)
        return FALSE;

    /* A compression pointer, which no question needs, reads as a label that is too long. */
    while ((label = aj_bytes_take_counted(&bytes, 1)).length > 0) {
        if (label.length > LONGEST_LABEL || bytes.data - packet >= HEADER_LENGTH + LONGEST_NAME)
            return FALSE;
        append_label(name, label);
    }

    guint type = aj_bytes_take_number(&bytes, 2);
    guint class = aj_bytes_take_number(&bytes, 2);
    if (bytes.failed)
        return FALSE;

    query->wants_ipv4 = type == TYPE_A && class == CLASS_INTERNET;
    query->length = bytes.data - packet;
    memcpy(query->packet, packet, query->length);
    /* A name that is truncated here is still too long to be a valid host name. */
    g_strlcpy(query->name, name->str, sizeof query->name);
    return TRUE;
}

void aj_dns_make_reply(AjDnsQuery *query, const AjAddress *address)
{
    static const guint8 record[] = {
        0xc0, HEADER_LENGTH, 0, TYPE_A, 0, CLASS_INTERNET, 0, 0, 0, TIME_TO_LIVE, 0, 4,
    };
    guint8 *packet = query->packet;

    packet[2] = 0x84 | (packet[2] & 0x01); /* an authoritative reply; recursion as it was asked */
    packet[3] = 0x80 | (address == NULL ? NO_SUCH_NAME : 0);
    memset(packet + 6, 0, HEADER_LENGTH - 6);
    if (address == NULL || !query->wants_ipv4)
        return;

    packet[7] = 1;
    memcpy(packet + query->length, record, sizeof record);
    memcpy(packet + query->length + sizeof record, address->bytes + 12, 4);
    query->length += sizeof record + 4;
}
