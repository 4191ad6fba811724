/* The part of DNS (RFC 1035) that the stub needs. */
#pragma once

#include "protocol/broker_protocol.h"

enum {
    AJ_DNS_MAX_PACKET = 512,
};

typedef struct {
    guint8 packet[AJ_DNS_MAX_PACKET]; /* the header and the question */
    gsize length;
    gboolean wants_ipv4;
    /* The labels, joined by dots. A byte that no label of a host name has is written as \DDD. */
    char name[AJ_BROKER_MAX_TEXT];
} AjDnsQuery;

gboolean aj_dns_parse_query(const guint8 *packet, gsize length, AjDnsQuery *query);

/* Turns the query's packet into its reply. A NULL `address` says that there is no such name. */
void aj_dns_make_reply(AjDnsQuery *query, const AjAddress *address);
