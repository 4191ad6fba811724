/* The part of DNS (RFC 1035) that the stub needs. */
#pragma once

#include "common/bytes.h"
#include "protocol/broker_protocol.h"

enum {
    AJ_DNS_MAX_PACKET = 512,
};

typedef struct {
    guint8 packet[AJ_DNS_MAX_PACKET]; /* the header and the question */
    gsize length;
    guint16 type; /* 0 unless the class is Internet */
    /* The labels, joined by dots. A byte that no label of a host name has is written as \DDD. */
    char name[AJ_BROKER_MAX_TEXT];
} AjDnsQuery;

gboolean aj_dns_parse_query(const guint8 *packet, gsize length, AjDnsQuery *query);

/* Turns the query's packet into its reply. A NULL `address` says that there is no such name. */
void aj_dns_make_reply(AjDnsQuery *query, const AjAddress *address);
void aj_dns_make_refusal(AjDnsQuery *query);

/*
 * Turns the query's packet into the start of its reply, given a server's reply to the same
 * question. Returns the records that must follow, which are a part of `reply`.
 */
AjBytes aj_dns_adopt_reply(AjDnsQuery *query, AjBytes reply);
