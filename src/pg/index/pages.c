#include "postgres.h"

#include "access/generic_xlog.h"
#include "access/visibilitymap.h"
#include "access/xloginsert.h"
#include "miscadmin.h"
#include "port/pg_crc32c.h"

#include "pg/index/pages.h"

#define FORMAT_VERSION 1
#define METAPAGE 0

typedef enum PageKind
{
	PAGE_META = 0x57544401,
	PAGE_DIRECTORY,
	PAGE_EXTENT
} PageKind;

/* What a page is meant to be. */
typedef struct Label
{
	uint32 kind;
	uint32 owner; /* the number of a directory page, or an extent's range */
	uint32 generation;
} Label;

/* It follows PostgreSQL's header. The payload ends at pd_lower. */
typedef struct Contents
{
	pg_crc32c checksum;
	Label label;
	uint8 payload[PAYLOAD_BYTES];
} Contents;

#define PAYLOAD_OFFSET (MAXALIGN(SizeOfPageHeaderData) + offsetof(Contents, payload))
StaticAssertDecl(PAYLOAD_OFFSET + PAYLOAD_BYTES == BLCKSZ, "the payload must fill the page");

typedef struct Meta
{
	uint32 version;
	BlockNumber directory[MAX_DIRECTORY_PAGES];
} Meta;

struct IndexWriter
{
	Relation index;
	BlockNumber length;
	Bitmapset *unused;
	BufferAccessStrategy strategy;
	RangeEntry replaced; /* by the latest announcement */
};

void
report_damage(Relation index, const char *detail)
{
	ereport(ERROR, errcode(ERRCODE_INDEX_CORRUPTED),
	        errmsg("index \"%s\" is damaged", RelationGetRelationName(index)),
	        errdetail_internal("%s", detail), errhint("REINDEX it."));
}

static _Noreturn void
report_page(Relation index, BlockNumber block)
{
	report_damage(index, psprintf("Page %u is not as it was written.", block));
}

PageSet
visible_pages(Relation heap, uint32 range, PageSet pages)
{
	Buffer map = InvalidBuffer;
	PageSet visible = NO_PAGES;

	for (uint32 page = 0; page < RANGE_PAGES; page++)
		if (has_page(&pages, page) && VM_ALL_VISIBLE(heap, range * RANGE_PAGES + page, &map))
			add_page(&visible, page);
	if (BufferIsValid(map))
		ReleaseBuffer(map);
	return visible;
}

static Contents *
contents_of(Page page)
{
	return (Contents *) PageGetContents(page);
}

static size_t
payload_size(Page page)
{
	return ((PageHeader) page)->pd_lower - PAYLOAD_OFFSET;
}

/* PostgreSQL's own checksums may be off. */
static pg_crc32c
checksum_of(Page page, BlockNumber block)
{
	pg_crc32c checksum;

	INIT_CRC32C(checksum);
	COMP_CRC32C(checksum, &block, sizeof(block));
	COMP_CRC32C(checksum, &contents_of(page)->label, sizeof(Label) + payload_size(page));
	FIN_CRC32C(checksum);
	return checksum;
}

static bool
is_sound(Buffer buffer, Label label)
{
	Page page = BufferGetPage(buffer);

	return payload_size(page) <= PAYLOAD_BYTES &&
	       memcmp(&contents_of(page)->label, &label, sizeof(Label)) == 0 &&
	       contents_of(page)->checksum == checksum_of(page, BufferGetBlockNumber(buffer));
}

/* The payload grows if it must, with zeros before the new bytes. */
static void
put_bytes(Page page, BlockNumber block, size_t offset, const void *bytes, size_t size)
{
	uint8 *payload = contents_of(page)->payload;
	size_t old_size = payload_size(page);

	if (offset > old_size)
		memset(payload + old_size, 0, offset - old_size);
	memcpy(payload + offset, bytes, size);
	((PageHeader) page)->pd_lower = PAYLOAD_OFFSET + Max(old_size, offset + size);
	contents_of(page)->checksum = checksum_of(page, block);
}

static void
fill_page(Page page, BlockNumber block, Label label, const void *bytes, size_t size)
{
	PageInit(page, BLCKSZ, 0);
	((PageHeader) page)->pd_lower = PAYLOAD_OFFSET;
	contents_of(page)->label = label;
	put_bytes(page, block, 0, bytes, size);
}

static void
change_page(Relation index, Buffer buffer, size_t offset, const void *bytes, size_t size)
{
	GenericXLogState *record = GenericXLogStart(index);

	put_bytes(GenericXLogRegisterBuffer(record, buffer, 0), BufferGetBlockNumber(buffer), offset,
	          bytes, size);
	GenericXLogFinish(record);
}

void
create_metapage(Relation index, ForkNumber fork)
{
	Buffer buffer = ReadBufferExtended(index, fork, P_NEW, RBM_ZERO_AND_LOCK, NULL);
	uint32 version = FORMAT_VERSION;

	START_CRIT_SECTION();
	fill_page(BufferGetPage(buffer), METAPAGE, (Label){PAGE_META}, &version, sizeof(version));
	MarkBufferDirty(buffer);
	if (fork == INIT_FORKNUM || RelationNeedsWAL(index))
		log_newpage_buffer(buffer, true);
	END_CRIT_SECTION();
	UnlockReleaseBuffer(buffer);
}

static Buffer
lock_page(Relation index, BlockNumber block, Label label, int mode)
{
	Buffer buffer = ReadBuffer(index, block);

	LockBuffer(buffer, mode);
	if (!is_sound(buffer, label))
		report_page(index, block);
	return buffer;
}

/* Returns METAPAGE if the directory has no such page yet. */
static BlockNumber
find_directory_page(Relation index, uint32 number)
{
	Buffer buffer = lock_page(index, METAPAGE, (Label){PAGE_META}, BUFFER_LOCK_SHARE);
	Page page = BufferGetPage(buffer);
	const Meta *meta = (const Meta *) contents_of(page)->payload;
	BlockNumber block = METAPAGE;

	if (meta->version != FORMAT_VERSION)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
		        errmsg("index \"%s\" has format %u, which this release of gpusdtw does not know",
		               RelationGetRelationName(index), meta->version),
		        errhint("Install the release that built it, or REINDEX it."));
	if (offsetof(Meta, directory) + number * sizeof(BlockNumber) < payload_size(page))
		block = meta->directory[number];
	UnlockReleaseBuffer(buffer);
	return block;
}

/* Returns InvalidBuffer if the range has no page in the directory. */
static Buffer
lock_directory(Relation index, uint32 range, int mode)
{
	uint32 number = range / ENTRIES_PER_PAGE;
	BlockNumber block = find_directory_page(index, number);

	return block == METAPAGE ? InvalidBuffer
	                         : lock_page(index, block, (Label){PAGE_DIRECTORY, number}, mode);
}

static size_t
entry_offset(uint32 range)
{
	return range % ENTRIES_PER_PAGE * sizeof(RangeEntry);
}

static RangeEntry
entry_in(Buffer buffer, uint32 range)
{
	Page page = BufferGetPage(buffer);
	RangeEntry entry = {NO_PAGES};

	if (entry_offset(range) < payload_size(page))
		memcpy(&entry, contents_of(page)->payload + entry_offset(range), sizeof(entry));
	return entry;
}

/* An announcement has no extent, so to all but an insert and its packer it is withdrawn. */
static RangeEntry
without_announcement(RangeEntry entry)
{
	if (entry.size == 0)
		entry.pages = NO_PAGES;
	return entry;
}

RangeEntry *
read_entries(Relation index, uint32 first, uint32 count)
{
	RangeEntry *entries = palloc0(count * sizeof(RangeEntry));

	for (uint32 range = first, end; range < first + count; range = end)
	{
		Buffer buffer = lock_directory(index, range, BUFFER_LOCK_SHARE);

		end = Min(first + count, (range / ENTRIES_PER_PAGE + 1) * ENTRIES_PER_PAGE);
		if (!BufferIsValid(buffer))
			continue;
		for (uint32 at = range; at < end; at++)
			entries[at - first] = without_announcement(entry_in(buffer, at));
		UnlockReleaseBuffer(buffer);
	}
	return entries;
}

static RangeEntry
read_entry(Relation index, uint32 range)
{
	Buffer buffer = lock_directory(index, range, BUFFER_LOCK_SHARE);
	RangeEntry entry = {NO_PAGES};

	if (BufferIsValid(buffer))
	{
		entry = entry_in(buffer, range);
		UnlockReleaseBuffer(buffer);
	}
	return entry;
}

void
withdraw_range(Relation index, uint32 range)
{
	Buffer buffer = lock_directory(index, range, BUFFER_LOCK_EXCLUSIVE);

	change_page(index, buffer, entry_offset(range) + offsetof(RangeEntry, pages), &NO_PAGES,
	            sizeof(PageSet));
	UnlockReleaseBuffer(buffer);
}

void
mark_changed(Relation index, BlockNumber heap_page)
{
	RangeEntry entry = read_entry(index, heap_page / RANGE_PAGES);

	if (has_page(&entry.pages, heap_page % RANGE_PAGES))
		withdraw_range(index, heap_page / RANGE_PAGES);
}

static size_t
size_on_page(const RangeEntry *entry, uint32 number)
{
	return Min(entry->size - (size_t) number * PAYLOAD_BYTES, PAYLOAD_BYTES);
}

bool
read_extent_page(Relation index, uint32 range, const RangeEntry *entry, uint32 number,
                 BufferAccessStrategy strategy, uint8 *bytes)
{
	Buffer buffer =
		ReadBufferExtended(index, MAIN_FORKNUM, entry->first + number, RBM_NORMAL, strategy);
	Page page = BufferGetPage(buffer);
	RangeEntry current;
	bool is_read;

	LockBuffer(buffer, BUFFER_LOCK_SHARE);
	is_read = is_sound(buffer, (Label){PAGE_EXTENT, range, entry->generation}) &&
	          payload_size(page) == size_on_page(entry, number);
	if (is_read)
		memcpy(bytes + (size_t) number * PAYLOAD_BYTES, contents_of(page)->payload,
		       payload_size(page));
	UnlockReleaseBuffer(buffer);
	if (is_read)
		return true;
	current = without_announcement(read_entry(index, range));
	if (count_pages(current.pages) > 0 && current.generation == entry->generation)
		report_page(index, entry->first + number);
	return false;
}

static void
take_pages(IndexWriter *writer, BlockNumber first, uint32 count)
{
	for (uint32 at = 0; at < count; at++)
		writer->unused = bms_del_member(writer->unused, (int) (first + at));
}

/* Every page that nothing points to is unused, so a crash leaks none. */
IndexWriter *
writer_open(Relation index)
{
	IndexWriter *writer = palloc(sizeof(IndexWriter));
	BlockNumber length = RelationGetNumberOfBlocks(index);
	uint32 directory_length;
	Buffer meta = lock_page(index, METAPAGE, (Label){PAGE_META}, BUFFER_LOCK_SHARE);

	directory_length = payload_size(BufferGetPage(meta)) / sizeof(BlockNumber) - 1;
	UnlockReleaseBuffer(meta);
	*writer = (IndexWriter){index, length, bms_add_range(NULL, 1, (int) length - 1),
	                        GetAccessStrategy(BAS_BULKWRITE)};
	for (uint32 number = 0; number < directory_length; number++)
	{
		BlockNumber block = find_directory_page(index, number);
		RangeEntry *entries;

		if (block == METAPAGE)
			continue;
		take_pages(writer, block, 1);
		entries = read_entries(index, number * ENTRIES_PER_PAGE, ENTRIES_PER_PAGE);
		for (const RangeEntry *entry = entries; entry < entries + ENTRIES_PER_PAGE; entry++)
			if (count_pages(entry->pages) > 0)
				take_pages(writer, entry->first, pages_for(entry->size));
		pfree(entries);
	}
	return writer;
}

/* The first gap that is long enough, which may be the one that goes on past the end. */
static BlockNumber
allocate_pages(IndexWriter *writer, uint32 count)
{
	BlockNumber first = 0;
	BlockNumber end = 0;

	for (int at = -1; end - first < count && (at = bms_next_member(writer->unused, at)) >= 0;)
	{
		first = (BlockNumber) at == end ? first : (BlockNumber) at;
		end = at + 1;
	}
	if (end - first < count && end != writer->length)
		first = writer->length;
	take_pages(writer, first, count);
	return first;
}

static void
write_page(IndexWriter *writer, BlockNumber block, Label label, const void *bytes, size_t size)
{
	Buffer buffer =
		ReadBufferExtended(writer->index, MAIN_FORKNUM, block < writer->length ? block : P_NEW,
	                       RBM_ZERO_AND_LOCK, writer->strategy);
	GenericXLogState *record = GenericXLogStart(writer->index);

	if (BufferGetBlockNumber(buffer) != block)
		elog(ERROR, "another process has extended index \"%s\"",
		     RelationGetRelationName(writer->index));
	fill_page(GenericXLogRegisterBuffer(record, buffer, GENERIC_XLOG_FULL_IMAGE), block, label,
	          bytes, size);
	GenericXLogFinish(record);
	UnlockReleaseBuffer(buffer);
	writer->length = Max(writer->length, block + 1);
}

static void
add_directory_page(IndexWriter *writer, uint32 number)
{
	BlockNumber block = allocate_pages(writer, 1);
	Buffer meta;

	write_page(writer, block, (Label){PAGE_DIRECTORY, number}, "", 0);
	meta = lock_page(writer->index, METAPAGE, (Label){PAGE_META}, BUFFER_LOCK_EXCLUSIVE);
	change_page(writer->index, meta, offsetof(Meta, directory) + number * sizeof(BlockNumber),
	            &block, sizeof(block));
	UnlockReleaseBuffer(meta);
}

void
writer_announce(IndexWriter *writer, uint32 range, PageSet pages)
{
	Buffer directory;

	if (find_directory_page(writer->index, range / ENTRIES_PER_PAGE) == METAPAGE)
		add_directory_page(writer, range / ENTRIES_PER_PAGE);
	directory = lock_directory(writer->index, range, BUFFER_LOCK_EXCLUSIVE);
	writer->replaced = without_announcement(entry_in(directory, range));
	change_page(writer->index, directory, entry_offset(range),
	            &(RangeEntry){pages, writer->replaced.generation}, sizeof(RangeEntry));
	UnlockReleaseBuffer(directory);
}

static void
write_extent(IndexWriter *writer, uint32 range, RangeEntry *entry, const uint8 *bytes)
{
	entry->generation = writer->replaced.generation + 1;
	entry->first = allocate_pages(writer, pages_for(entry->size));
	for (uint32 number = 0; number < pages_for(entry->size); number++)
		write_page(writer, entry->first + number, (Label){PAGE_EXTENT, range, entry->generation},
		           bytes + (size_t) number * PAYLOAD_BYTES, size_on_page(entry, number));
}

void
writer_store(IndexWriter *writer, uint32 range, RangeEntry entry, const uint8 *bytes)
{
	Buffer directory;

	if (count_pages(entry.pages) == 0)
		return;

	/* A page that cannot be packed would otherwise have every VACUUM write its range again. */
	if (are_same_pages(entry.pages, writer->replaced.pages))
		entry = writer->replaced;
	else
		write_extent(writer, range, &entry, bytes);
	directory = lock_directory(writer->index, range, BUFFER_LOCK_EXCLUSIVE);
	if (count_pages(entry_in(directory, range).pages) > 0)
		change_page(writer->index, directory, entry_offset(range), &entry, sizeof(entry));
	UnlockReleaseBuffer(directory);
}
