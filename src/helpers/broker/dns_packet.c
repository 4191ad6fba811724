#include "helpers/broker/dns_packet.h"

#include <arpa/nameser.h>

enum {
    HEADER_LENGTH = 12,
    LONGEST_LABEL = 63,
    LONGEST_NAME = 255,
    FLAGS_REPLY_OR_OPCODE = 0xf800,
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

    query->type = class == ns_c_in ? type : 0;
    query->length = bytes.data - packet;
    memcpy(query->packet, packet, query->length);
    /* A name that is truncated here is still too long to be a valid host name. */
    g_strlcpy(query->name, name->str, sizeof query->name);
    return TRUE;
}

static void make_header(AjDnsQuery *query, guint code, guint answers)
{
    guint8 *packet = query->packet;

    packet[2] = 0x84 | (packet[2] & 0x01); /* an authoritative reply; recursion as it was asked */
    packet[3] = 0x80 | code;
    memset(packet + 6, 0, HEADER_LENGTH - 6);
    packet[6] = answers >> 8;
    packet[7] = answers & 0xff;
}

void aj_dns_make_reply(AjDnsQuery *query, const AjAddress *address)
{
    gboolean is_v4 = address != NULL && aj_address_is_v4(address);
    guint8 type = is_v4 ? ns_t_a : ns_t_aaaa;
    guint8 size = is_v4 ? NS_INADDRSZ : NS_IN6ADDRSZ;
    const guint8 record[] = {
        0xc0, HEADER_LENGTH, 0, type, 0, ns_c_in, 0, 0, 0, TIME_TO_LIVE, 0, size,
    };
    gboolean has_record = address != NULL && query->type == type;

    make_header(query, address == NULL ? ns_r_nxdomain : ns_r_noerror, has_record);
    if (!has_record)
        return;
    memcpy(query->packet + query->length, record, sizeof record);
    memcpy(query->packet + query->length + sizeof record, address->bytes + sizeof *address - size,
           size);
    query->length += sizeof record + size;
}

void aj_dns_make_refusal(AjDnsQuery *query)
{
    make_header(query, ns_r_refused, 0);
}

static void skip_name(AjBytes *bytes)
{
    guint length;

    while ((length = aj_bytes_take_number(bytes, 1)) > 0 && length <= LONGEST_LABEL)
        aj_bytes_take(bytes, length);
    if (length > 0)
        aj_bytes_take(bytes, 1); /* the rest of a compression pointer */
}

/*
 * Both questions have the same length, so the records' compression pointers stay right. The later
 * sections are dropped: a client would dial the real addresses in them, which no rule allows.
 */
AjBytes aj_dns_adopt_reply(AjDnsQuery *query, AjBytes reply)
{
    AjBytes start = aj_bytes_take(&reply, query->length);
    guint code = aj_bytes_take_number(&start, 4) & 0x0f;
    guint questions = aj_bytes_take_number(&start, 2);
    guint answers = aj_bytes_take_number(&start, 2);
    AjBytes rest = reply;

    for (guint i = 0; i < answers && !rest.failed; i++) {
        skip_name(&rest);
        aj_bytes_take(&rest, 8); /* the type, the class and the time to live */
        aj_bytes_take_counted(&rest, 2);
    }
    if (rest.failed || questions != 1) {
        make_header(query, ns_r_servfail, 0);
        return (AjBytes){ 0 };
    }
    make_header(query, code, answers);
    return aj_bytes_take(&reply, reply.length - rest.length);
}
