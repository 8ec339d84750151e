/* Starting the service, and connecting to it. */
#ifndef GPUSDTW_LAUNCHER_H
#define GPUSDTW_LAUNCHER_H

typedef enum Patience
{
	ONLY_IF_RUNNING,
	START_IF_ABSENT, /* but do not wait for one that has crashed to come back */
	WAIT_FOR_RESTART
} Patience;

/* Returns a socket that does not block, or -1 and why not. */
extern int service_connect(Patience patience, const char **problem);
extern void service_disconnect(int socket);

/* Call it before starting parallel workers. They may take every free slot, and it needs one too. */
extern void service_start(void);

#endif
