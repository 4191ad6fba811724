/* What every socket service shares: a listening socket in the jail, and its clients. */
#pragma once

#include "decide/decide.h"
#include "net/ports.h"

typedef struct AjService AjService;

/* The first member of each service's own client structure. */
typedef struct {
    AjService *service;
    int socket;
    guint watch;        /* removed when the client is dropped */
    AjPending *pending; /* cancelled when the client is dropped */
} AjClient;

typedef struct {
    guint max_clients;
    gsize client_size;
    /* Starts serving a new client, whose own members are zero. */
    void (*start)(AjClient *client);
    /* Releases the client's own members. */
    void (*stop)(AjClient *client);
} AjServiceClass;

struct AjService {
    const AjServiceClass *class;
    AjDecider *decider;
    AjPorts *ports;
    gpointer data; /* for the class; set by the owner */
    int listener;
    guint watch;
    GPtrArray *clients;
    gint64 rate_clock; /* for aj_rate_limit_take() */
};

/* When the paste keys that have been used up were pressed. */
typedef struct {
    gint64 on_text;
    gint64 on_image;
} AjSpentKeys;

/* Each service has its own file, a row in services.c and a socket in protocol/services.h. */
extern const AjServiceClass aj_browser_service;
extern const AjServiceClass aj_clipboard_service; /* its data is an AjSpentKeys */
extern const AjServiceClass aj_commands_service;  /* its data is an AjStandIns */
extern const AjServiceClass aj_ssh_agent_service;

/* It can have many sockets. The data of each is its place in the `daemon-sockets` setting. */
extern const AjServiceClass aj_daemon_socket_service;

/* Takes `listener`. */
AjService *aj_service_new(const AjServiceClass *class, AjDecider *decider, AjPorts *ports,
                          int listener);
void aj_service_free(AjService *service);

/* Closes the client's connection, and frees the client. */
void aj_client_drop(AjClient *client);

/* recv() that cannot block, whatever descriptors the jail has sent along. */
gssize aj_service_receive(int socket, void *buffer, gsize size);
