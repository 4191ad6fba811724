#include "net/lookups.h"

#include <arpa/nameser.h>

#include "common/hostname.h"
#include "common/text.h"
#include "plan/hosts_file.h"
#include "policy/network.h"

enum {
    LONGEST_QUOTATION = 100,
};

/*
 * A query leaves the machine only if it is put together from a rule's name and these lists, so it
 * holds nothing that the jail wrote. No type here gives an address, which would bypass the names.
 */
static const guint16 forwarded_types[] = { ns_t_srv, ns_t_txt, ns_t_mx,   ns_t_ns,
                                           ns_t_soa, ns_t_caa, ns_t_naptr };

static const char *const srv_prefixes[] = {
    "_mongodb._tcp.",     "_postgresql._tcp.",  "_mysql._tcp.",     "_mysqlx._tcp.",
    "_etcd-client._tcp.", "_grpclb._tcp.",      "_http._tcp.",      "_https._tcp.",
    "_ldap._tcp.",        "_ldaps._tcp.",       "_kerberos._tcp.",  "_kerberos._udp.",
    "_submission._tcp.",  "_imaps._tcp.",       "_caldavs._tcp.",   "_carddavs._tcp.",
    "_sip._tcp.",         "_sips._tcp.",        "_sip._udp.",       "_matrix-fed._tcp.",
    "_xmpp-client._tcp.", "_xmpp-server._tcp.", "_minecraft._tcp.", NULL,
};

static const char *const txt_prefixes[] = { "_dmarc.", "_grpc_config.", "_acme-challenge.", NULL };

/* A name that /etc/hosts gives a private address would be refused again under a plain `allow`. */
static gboolean is_pinned_private(const AjAddress *pinned)
{
    return pinned != NULL && aj_address_classify(pinned) == AJ_ADDRESS_PRIVATE;
}

/* A name whose rule asks gets an address now. The user is asked when the port is known. */
static gboolean allows_address(const AjEgress *egress, const char *name, const AjAddress *pinned)
{
    AjDecider *decider = egress->decider;
    AjDecision decision = aj_network_judge_lookup(aj_decider_policy(decider), name);
    gboolean is_private = is_pinned_private(pinned);
    g_autofree char *cure = aj_egress_make_cure(name, decision.rule, is_private);
    AjAction action = { AJ_SECTION_NETWORK, decision.rule, name,
                        .event = "resolve", .cure = cure,  .needs_private = is_private };
    gboolean asks = decision.verdict == AJ_VERDICT_ASK;

    if (decision.verdict == AJ_VERDICT_ALLOW) {
        aj_decide_record(decider, &action, (AjAnswer){ .allowed = TRUE });
        return TRUE;
    }
    if (asks && aj_questions_may_allow_host(decider->questions, name))
        return TRUE;
    /* Under learn the name gets an address too, so that the suggested rule can name the port. */
    if (asks && decider->refusals != NULL) {
        aj_decide_suggest(decider, &action, NULL);
        return TRUE;
    }
    aj_decide_record(decider, &action, (AjAnswer){ .by = asks ? "nobody" : NULL });
    return FALSE;
}

static gboolean is_localhost(const char *name)
{
    return strcmp(name, "localhost") == 0 || aj_hostname_is_under(name, "localhost");
}

gboolean aj_lookup_address(const AjEgress *egress, const char *asked, gboolean prefers_v6,
                           AjAddress *address)
{
    g_autofree char *name = aj_hostname_normalize(asked, strlen(asked));

    if (name == NULL) {
        g_autofree char *shown = aj_text_escape_short(asked, LONGEST_QUOTATION);
        AjAction action = { AJ_SECTION_NETWORK, NULL, shown, .event = "resolve",
                            .reason = "that is not a host name" };

        aj_decide_forbid(egress->decider, action, action.reason, NULL);
        return FALSE;
    }

    *address = prefers_v6 ? aj_loopback_v6 : aj_loopback_v4;
    if (is_localhost(name))
        return TRUE;
    /* Reverse lookups are routine, and no rule could answer them, so they are not recorded. */
    if (aj_hostname_is_under(name, "in-addr.arpa") || aj_hostname_is_under(name, "ip6.arpa"))
        return FALSE;

    gboolean is_pinned = aj_hosts_file_find(name, prefers_v6, address);
    if (is_pinned && aj_hosts_file_applies(aj_decider_policy(egress->decider), name, address))
        return TRUE;
    if (!allows_address(egress, name, is_pinned ? address : NULL))
        return FALSE;
    *address = aj_names_assign(egress->names, name);
    return TRUE;
}

static gboolean is_forwarded_type(guint type)
{
    for (gsize i = 0; i < G_N_ELEMENTS(forwarded_types); i++)
        if (type == forwarded_types[i])
            return TRUE;
    return FALSE;
}

static const char *skip_prefix(const char *name, guint type)
{
    const char *const *prefixes = type == ns_t_srv   ? srv_prefixes
                                  : type == ns_t_txt ? txt_prefixes
                                                     : NULL;

    for (; prefixes != NULL && *prefixes != NULL; prefixes++)
        if (g_str_has_prefix(name, *prefixes))
            return name + strlen(*prefixes);
    return name;
}

static gboolean allows_records(const AjEgress *egress, const char *name, guint type)
{
    const AjPolicy *policy = aj_decider_policy(egress->decider);
    const char *host = name;
    AjDecision decision = aj_network_judge_records(policy, name);

    /* The rule for a host covers its services, unless another rule denies those. */
    if (decision.rule == NULL) {
        host = skip_prefix(name, type);
        decision = aj_network_judge_records(policy, host);
    }

    g_autofree char *to_allow = aj_egress_make_cure(host, decision.rule, FALSE);
    g_autofree char *cure =
        g_strconcat("records such as SRV and TXT need a rule for the exact name; ", to_allow, NULL);
    g_autofree char *reason = g_strdup_printf("DNS record type %u", type);
    AjAction action = { AJ_SECTION_NETWORK, decision.rule,        name,        .event = "resolve",
                        .reason = reason,   .rule_subject = host, .cure = cure };
    gboolean is_allowed = decision.verdict == AJ_VERDICT_ALLOW;

    aj_decide_record(egress->decider, &action, (AjAnswer){ .allowed = is_allowed });
    return is_allowed;
}

AjBrokerMessage aj_lookup_answer(const AjEgress *egress, const AjBrokerMessage *question)
{
    AjBrokerMessage answer = { .kind = AJ_BROKER_ANSWER, .id = question->id };
    g_autofree char *name = aj_hostname_normalize(question->text, strlen(question->text));
    guint type = question->record_type;

    if (name == NULL || is_localhost(name) || !is_forwarded_type(type)) {
        answer.address_count =
            aj_lookup_address(egress, question->text, type == ns_t_aaaa, &answer.addresses[0]);
    } else if (allows_records(egress, name, type)) {
        answer.kind = AJ_BROKER_FORWARD;
        g_strlcpy(answer.text, name, sizeof answer.text);
    } else {
        answer.kind = AJ_BROKER_REFUSE;
    }
    return answer;
}
