/* A gate sees each connect() in the jail, and passes, refuses or redirects it to the relay. */
#pragma once

#include "common/address.h"
#include "jail/caller.h"
#include "policy/rule.h"

/* A connection as the jail asked for it, before any redirection. */
typedef struct {
    AjEndpoint destination;
    gboolean is_tcp;
    gboolean is_plain_request;          /* with gate = proxy: HTTP without CONNECT */
    char program[AJ_PROGRAM_NAME_SIZE]; /* escaped; empty if unknown */
} AjDial;

typedef enum {
    AJ_ROUTE_STAY,
    AJ_ROUTE_REFUSE,
    AJ_ROUTE_NO_SERVER,
    AJ_ROUTE_RELAY,
} AjRoute;

/* A gate's calls into network.c. None of them blocks. */
typedef struct {
    /* A cheap first check. FALSE means that the connection stays in the jail. */
    gboolean (*may_leave)(const AjEndpoint *destination, gpointer data);
    AjRoute (*route)(const AjDial *dial, int socket, AjEndpoint *relay, gpointer data);
    /* A connection could not be examined, so it stayed in the jail's namespace. */
    void (*missed)(int errnum, gpointer data);
    /* The gate has kept a connection, or UDP, in by itself. `lost` counts unreported ones. */
    void (*refused)(const AjDial *dial, gpointer data);
    void (*lost)(guint64 count, gpointer data);
    /* A server listens on a port of the jail's loopback, or a client has dialled one. */
    void (*port_used)(guint16 port, gboolean by_server, gpointer data);
} AjGateJudge;

/* The eBPF gate decides in the kernel, so it must be told these facts in advance. */
typedef struct {
    enum {
        AJ_FACT_RELAY,   /* the relay listens at `endpoint` */
        AJ_FACT_CAN_ASK, /* from now on, somebody may be there to answer */
        AJ_FACT_NAME,    /* the address of `endpoint` stands for `name` */
        AJ_FACT_VERDICT, /* `endpoint` has this `verdict` */
        AJ_FACT_POLICY,  /* the run's policy may have changed; every VERDICT so far is void */
    } kind;
    AjEndpoint endpoint;
    const char *name;
    AjVerdict verdict;
} AjGateFact;

typedef struct AjGate AjGate;
struct AjGate {
    /* Looks up and forgets the original dial of the connection from `client` to a relay port. */
    gboolean (*claim)(AjGate *gate, const AjEndpoint *client, guint16 relay_port, AjDial *dial);
    /* May be NULL. Sets errno on failure. */
    gboolean (*update)(AjGate *gate, const AjGateFact *fact);
    /* May be NULL. Reports the remaining refusals once the jail is gone. */
    void (*finish)(AjGate *gate);
    void (*free)(AjGate *gate);

    /* Set by network.c before the main loop runs. */
    const AjGateJudge *judge;
    gpointer data;
};
