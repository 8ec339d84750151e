#include "service/protocol.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>

const char service_socket_path[] = "pg_stat_tmp/gpusdtw-" BUILD_ID ".socket";
const char service_lock_path[] = "pg_stat_tmp/gpusdtw-" BUILD_ID ".lock";

typedef union Control
{
	struct cmsghdr header;
	char bytes[CMSG_SPACE(sizeof(int))];
} Control;

static bool
may_retry(Channel channel, bool writing)
{
	if (errno == EAGAIN && channel.wait != NULL)
		channel.wait(channel.socket, writing);
	else if (errno != EINTR)
		return false;
	return true;
}

static void
skip_sent(struct msghdr *message, size_t sent)
{
	for (; message->msg_iovlen > 0 && sent >= message->msg_iov->iov_len; message->msg_iovlen--)
		sent -= message->msg_iov++->iov_len;
	if (message->msg_iovlen > 0)
		*message->msg_iov = (struct iovec){(char *) message->msg_iov->iov_base + sent,
		                                   message->msg_iov->iov_len - sent};
	message->msg_controllen = 0;
}

bool
channel_send(Channel channel, uint32_t kind, const struct iovec *parts, int part_count,
             int descriptor)
{
	Header header = {kind, 0};
	struct iovec pieces[MAX_MESSAGE_PARTS + 1] = {{&header, sizeof(header)}};
	Control control = {.bytes = {0}};
	struct msghdr message = {.msg_iov = pieces, .msg_iovlen = part_count + 1};

	for (int part = 0; part < part_count; part++)
	{
		pieces[part + 1] = parts[part];
		header.size += parts[part].iov_len;
	}
	if (descriptor >= 0)
	{
		control.header.cmsg_len = CMSG_LEN(sizeof(int));
		control.header.cmsg_level = SOL_SOCKET;
		control.header.cmsg_type = SCM_RIGHTS;
		memcpy(CMSG_DATA(&control.header), &descriptor, sizeof(int));
		message.msg_control = &control;
		message.msg_controllen = sizeof(control);
	}
	while (message.msg_iovlen > 0)
	{
		ssize_t sent = sendmsg(channel.socket, &message, MSG_NOSIGNAL);

		if (sent >= 0)
			skip_sent(&message, sent);
		else if (!may_retry(channel, true))
			return false;
	}
	return true;
}

bool
channel_receive(Channel channel, void *buffer, size_t size, int *descriptor)
{
	for (size_t done = 0; done < size;)
	{
		Control control;
		struct iovec rest = {(char *) buffer + done, size - done};
		struct msghdr message = {.msg_iov = &rest,
		                         .msg_iovlen = 1,
		                         .msg_control = &control,
		                         .msg_controllen = descriptor != NULL ? sizeof(control) : 0};
		ssize_t received = recvmsg(channel.socket, &message, MSG_CMSG_CLOEXEC);

		if (received == 0 || (received < 0 && !may_retry(channel, false)))
			return false;
		if (received < 0)
			continue;
		if (descriptor != NULL && CMSG_FIRSTHDR(&message) != NULL)
			memcpy(descriptor, CMSG_DATA(&control.header), sizeof(int));
		done += received;
	}
	return true;
}
