/*
 * The service: one process for each cluster, which owns the GPU and a pool of CPU threads.
 *
 * usage: gpusdtw_service SOCKET PARENT_PID GPU_NAME
 *        gpusdtw_service --try LIBRARY [GPU_NAME]
 *
 * A background worker runs it in the data directory, and starts it again unless it exits with 0.
 * The second form only tells, by its exit status, whether a GPU library can open that GPU.
 * With no name, it lists the cards and opens none.
 */
#include <err.h>
#include <libgen.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "service/connection.h"
#include "service/gpu.h"
#include "service/spare_memory.h"

#define IDLE_CHECK_MILLISECONDS 5000

static int
listen_privately(void)
{
	struct sockaddr_un address = {AF_UNIX};
	int listener = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);

	snprintf(address.sun_path, sizeof(address.sun_path), "%s", service_socket_path);
	unlink(service_socket_path);
	umask(S_IRWXG | S_IRWXO);
	if (listener < 0 || bind(listener, (struct sockaddr *) &address, sizeof(address)) != 0 ||
	    listen(listener, SOMAXCONN) != 0)
		err(EXIT_FAILURE, "could not listen on %s", service_socket_path);
	return listener;
}

static bool
is_own_account(int socket)
{
	struct ucred peer;
	socklen_t size = sizeof(peer);

	return getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 && peer.uid == geteuid();
}

/* New backends then start a service of the new build, and this one should free the GPU. */
static bool
was_replaced(void)
{
	struct stat program;

	return stat("/proc/self/exe", &program) == 0 && program.st_nlink == 0;
}

static void
tune_process(void)
{
	/* When memory runs out, losing a backend would restart the server; losing this would not. */
	FILE *score = fopen("/proc/self/oom_score_adj", "w");

	if (score != NULL)
	{
		fputs("1000", score);
		fclose(score);
	}

	/* Past a limit on file size, making a staging buffer should fail, not kill the service. */
	signal(SIGXFSZ, SIG_IGN);

	/* Streams that share one of CUDA's queues wait for each other, and it has 8 by default. */
	setenv("CUDA_DEVICE_MAX_CONNECTIONS", "32", false);
}

int
main(int argc, char **argv)
{
	int listener;

	if (argc < 3)
		errx(EXIT_FAILURE, "PostgreSQL starts this program by itself");
	if (strcmp(argv[1], TRY_LIBRARY_OPTION) == 0)
	{
		/* Opening a card has no limit, because its driver may have to compile the kernels. */
		if (argv[3] == NO_CARD)
			alarm(LISTING_SECONDS);
		_exit(library_load(argv[2], argv[3]).library != NULL ? EXIT_SUCCESS : EXIT_FAILURE);
	}
	if (strcmp(argv[1], service_socket_path) != 0 || argc != 4)
		errx(EXIT_SUCCESS, "another build of gpusdtw has been installed; new sessions will use it");
	if (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != strtol(argv[2], NULL, 10))
		errx(EXIT_FAILURE, "its background worker has gone");

	tune_process();
	if (!spare_memory_start())
		errx(EXIT_FAILURE, "could not start a thread");
	gpu_init(dirname(strdup(argv[0])), argv[3]);
	listener = listen_privately();
	for (;;)
	{
		int client;

		if (poll(&(struct pollfd){listener, POLLIN, 0}, 1, IDLE_CHECK_MILLISECONDS) <= 0)
		{
			if (!connections_are_open() && was_replaced())
				_exit(EXIT_SUCCESS);
			continue;
		}
		client = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
		if (client < 0)
			usleep(10000); /* out of descriptors, until a connection ends */
		else if (is_own_account(client))
			connection_start(client);
		else
			close(client);
	}
}
