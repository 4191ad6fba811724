/* The gate sees each connect() in the jail. It passes it, refuses it or leads it to the relay. */
#pragma once

#include "common/address.h"
#include "jail/caller.h"
#include "policy/rule.h"

/* A connection as the jail meant it. */
typedef struct {
    AjEndpoint destination;
    gboolean is_tcp;
    gboolean is_plain_request;          /* with gate = proxy: it did not ask for a tunnel */
    char program[AJ_PROGRAM_NAME_SIZE]; /* escaped; empty if unknown */
} AjDial;

typedef enum {
    AJ_ROUTE_STAY,
    AJ_ROUTE_REFUSE,
    AJ_ROUTE_RELAY,
} AjRoute;

/* What a gate asks of the supervisor, or tells it. None of these may wait. */
typedef struct {
    /* A cheap first look. Where it says no, the connection stays in the jail. */
    gboolean (*may_leave)(const AjEndpoint *destination, gpointer data);
    AjRoute (*route)(const AjDial *dial, AjEndpoint *relay, gpointer data);
    /* A connection could not be examined, so the namespace alone has dealt with it. */
    void (*missed)(int errnum, gpointer data);
    /* The gate has refused one by itself, or this many more than it could report. */
    void (*refused)(const AjDial *dial, gpointer data);
    void (*lost)(guint64 count, gpointer data);
    /* A server has begun to listen on a port of the jail's own, or a client has dialled one. */
    void (*port_used)(guint16 port, gboolean by_server, gpointer data);
} AjGateJudge;

/* What a gate that cannot ask must be told beforehand. */
typedef struct {
    enum {
        AJ_FACT_RELAY,   /* it listens at `endpoint` */
        AJ_FACT_CAN_ASK, /* from now on, somebody may be there to answer */
        AJ_FACT_NAME,    /* the address of `endpoint` stands for `name` */
        AJ_FACT_VERDICT, /* `endpoint` has this `verdict` */
    } kind;
    AjEndpoint endpoint;
    const char *name;
    AjVerdict verdict;
} AjGateFact;

typedef struct AjGate AjGate;
struct AjGate {
    /* The record of the connection from `client` to a relay port. Each can be claimed once. */
    gboolean (*claim)(AjGate *gate, const AjEndpoint *client, guint16 relay_port, AjDial *dial);
    /* May be NULL. Failure is told through errno. */
    gboolean (*learn)(AjGate *gate, const AjGateFact *fact);
    /* May be NULL. Once the jail is gone, it reports what is left. */
    void (*finish)(AjGate *gate);
    void (*free)(AjGate *gate);
    /* The jail has no loopback of its own, and Landlock refuses its own connect() calls. */
    gboolean shares_host_network;

    /* Set by whoever takes the gate, before the main loop runs. */
    const AjGateJudge *judge;
    gpointer data;
};
