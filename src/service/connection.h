#ifndef GPUSDTW_CONNECTION_H
#define GPUSDTW_CONNECTION_H

#include <stdbool.h>

/* Serves the socket on a thread of its own until the client hangs up, and closes it. */
extern void connection_start(int socket);

extern bool connections_are_open(void);

#endif
