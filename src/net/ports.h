/* Publishes the jail's servers on the host's loopback. The bytes are copied and never parsed. */
#pragma once

#include "decide/decide.h"

typedef struct AjPorts AjPorts;
typedef struct AjPortQuestions AjPortQuestions;

/* Binds the host's ports. *namespace, the jail's network, is not read before the main loop. */
AjPorts *aj_ports_new(AjDecider *decider, const int *namespace, GError **error);

/* Opens the ports that the plan has gained. Closes those it has lost, with their connections. */
gboolean aj_ports_follow(AjPorts *ports, GError **error);

AjPortQuestions *aj_ports_questions(const AjPorts *ports);

/* Delivers what the jail last sent, and then closes the ports. */
void aj_ports_free(AjPorts *ports);

/* Publishes a port under its own number for this long. */
gboolean aj_ports_open_briefly(AjPorts *ports, guint16 port, guint seconds, GError **error);

/* Whether this port of the jail is published, or ever was. */
gboolean aj_ports_was_open(const AjPorts *ports, guint16 port);

/* Calls `changed` after ports may have been opened or closed. */
void aj_ports_on_change(AjPorts *ports, void (*changed)(gpointer data), gpointer data);

/* The host's and the jail's number of each published port, as guint16. */
GArray *aj_ports_in_use(const AjPorts *ports);

/* The host's port at which a rule publishes this port of the jail, or 0. */
guint16 aj_ports_find_host(const AjPorts *ports, guint16 jail_port);

/* Whether anything listens on the jail's loopback, agentjail's own sockets included. */
gboolean aj_ports_jail_listens(AjPorts *ports, guint16 port);

/* The socket for listeners.h that answers for the jail. It stays open. */
int aj_ports_jail_listeners(AjPorts *ports);
