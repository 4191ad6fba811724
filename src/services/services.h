/* Everything that the supervisor does for a jail, apart from its network. */
#pragma once

#include "protocol/services.h"
#include "services/exec_listener.h"
#include "services/learn_tracer.h"
#include "services/refused_calls.h"
#include "services/service.h"
#include "services/stand_ins.h"
#include "services/sync.h"

/* Set the first three members, and zero the rest. */
typedef struct {
    AjDecider *decider;
    AjPorts *ports;
    AjLogins *logins;
    AjService *sockets[AJ_SERVICE_COUNT];
    GSList *daemon_sockets;       /* of AjService */
    AjCheckpointer *checkpointer; /* NULL in a run without checkpoints */
    AjCommandRules *commands;
    AjStandIns *stand_ins;
    AjExecListener *exec_listener;
    AjLearnTracer *tracer;
    AjSpentKeys spent_keys;
    AjRefusedCalls *refused_calls;
    AjSync *sync;
    int private_directory; /* owned by `sync` */
    const char *kept_home; /* its path, or NULL if it is not kept; set by the owner */
    gboolean lends_ssh_agent;
} AjServices;

/* These take a descriptor from the jail's init. */
void aj_services_take_socket(AjServices *services, AjServiceKind kind, int listener);
void aj_services_take_daemon_socket(AjServices *services, guint index, int listener);
void aj_services_take_private_directory(AjServices *services, int directory);

/* Makes it at first use. */
AjStandIns *aj_services_stand_ins(AjServices *services);

/* Starts what needs the seccomp listener: some command rules, and learn. `root` is the jail's. */
void aj_services_watch_calls(AjServices *services, AjSeccompListener *listener, int root);

/* Puts the [commands] and [services] rules of the run's plan in force. */
gboolean aj_services_follow(AjServices *services, const AjPlan *old, GError **error);

/* Call once the jail is gone. Copies the `sync` files one last time. */
void aj_services_stop(AjServices *services);
