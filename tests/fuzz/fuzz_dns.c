/* A query to the DNS stub. */
#include "common/hostname.h"
#include "fuzz.h"
#include "helpers/broker/dns_packet.h"

enum {
    HEADER_LENGTH = 12,
    RECORD_LENGTH = 16,
};

static void check_reply(const AjDnsQuery *query, const AjAddress *address)
{
    AjDnsQuery reply = *query;
    AjDnsQuery again;

    aj_dns_make_reply(&reply, address);
    require(reply.length <= sizeof reply.packet);
    require(reply.length == query->length + (address && query->type == 1 ? RECORD_LENGTH : 0));
    require(memcmp(reply.packet, query->packet, 2) == 0);
    require(memcmp(reply.packet + HEADER_LENGTH, query->packet + HEADER_LENGTH,
                   query->length - HEADER_LENGTH) == 0);
    /* A reply must not parse as a query, or two stubs could keep each other busy. */
    require(!aj_dns_parse_query(reply.packet, reply.length, &again));
}

void fuzz(AjBytes input)
{
    AjDnsQuery query;

    if (!aj_dns_parse_query(input.data, input.length, &query))
        return;
    require(query.length <= input.length);
    require(g_str_is_ascii(query.name));

    /* The name must cover the whole question, less two length bytes, the type and the class. */
    g_autofree char *name = aj_hostname_normalize(query.name, strlen(query.name));
    require(name == NULL || strlen(name) == query.length - HEADER_LENGTH - 6);

    check_reply(&query, NULL);
    check_reply(&query, &(AjAddress)AJ_IPV4(198, 18, 0, 1));

    /* The same bytes serve as a name server's reply. */
    AjBytes records = aj_dns_adopt_reply(&query, input);
    require(query.length + records.length <= input.length);
}
