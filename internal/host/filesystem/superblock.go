package filesystem

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"os"

	"github.com/google/uuid"

	"github.com/berth-ebs/berth/internal/host/disk"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/volume"
)

// Superblock is what Berth reads of an ext or XFS file system's header.
type Superblock struct {
	Type  Type // may also be jbd, an external journal, which is not supported
	Label string
	UUID  uuid.UUID
	// Stamp is the volume that Berth made the file system for, or "".
	Stamp volume.ID
	Size  volume.Bytes
	// Used is the space taken, as of the last unmount.
	Used volume.Bytes
	// LastDir is the directory on which it was last used. XFS does not record that.
	LastDir string

	blockSize     volume.Bytes
	maxSize       volume.Bytes // the most that its format allows; 0 for no limit that matters
	offset        volume.Bytes // where this copy belongs, if it is an ext backup
	intact        bool         // its checksum holds, and mkfs finished it
	clean         bool         // fsck has nothing to do
	everMounted   bool         // ext only
	beingMade     bool         // XFS only: its checksum holds, and it says that mkfs has not finished
	logOffset     volume.Bytes // where the journal begins
	logIsIndirect bool         // logOffset is that of the extents which lead to it
}

const (
	blockLength   = 4096
	extOffset     = 1024
	extLength     = 1024
	extMagic      = 0xef53
	xfsMagic      = "XFSB"
	xfsChecksumAt = 224
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// parseSuperblock reads the primary superblock from a disk's first block.
func parseSuperblock(head []byte) (Superblock, bool) {
	if sb, ok := parseXFS(head); ok || len(head) < extOffset {
		return sb, ok
	}
	return parseExt(head[extOffset:])
}

// PeekSuperblock reads that of a device that has not been proven, if it has one that can be read.
func PeekSuperblock(device string) (_ Superblock, found bool) {
	f, err := os.Open(device)
	if err != nil {
		return Superblock{}, false
	}
	defer f.Close()
	head := make([]byte, blockLength)
	n, _ := f.ReadAt(head, 0) // too short a read has no superblock
	return parseSuperblock(head[:n])
}

// Feature bits of ext2, ext3 and ext4.
const (
	compatJournal = 0x4

	incompatRecover    = 0x4
	incompatJournalDev = 0x8
	incompat64Bit      = 0x80
	incompatOfExt3     = 0x2 | incompatRecover | 0x10

	roCompatChecksum = 0x400
	roCompatOrphans  = 0x10000
	roCompatOfExt3   = 0x7
)

func parseExt(b []byte) (Superblock, bool) {
	if len(b) < extLength {
		return Superblock{}, false
	}
	u16 := func(at int) uint16 { return binary.LittleEndian.Uint16(b[at:]) }
	u32 := func(at int) uint32 { return binary.LittleEndian.Uint32(b[at:]) }
	var (
		blocks, free               = volume.Bytes(u32(0x04)), volume.Bytes(u32(0x0c))
		firstBlock, perGroup       = volume.Bytes(u32(0x14)), volume.Bytes(u32(0x20))
		logBlockSize, revision     = u32(0x18), u32(0x4c)
		mountTime, mounts          = u32(0x2c), u16(0x34)
		maxMounts, checkInterval   = int16(u16(0x36)), u32(0x44)
		state, group, firstOrphan  = u16(0x3a), volume.Bytes(u16(0x5a)), u32(0xe8)
		compat, incompat, roCompat = u32(0x5c), u32(0x60), u32(0x64)
	)
	if u16(0x38) != extMagic || logBlockSize > 6 || revision > 1 {
		return Superblock{}, false
	}
	sb := Superblock{
		Type:        extType(compat, incompat, roCompat),
		Label:       cString(b[0x78:0x88]),
		UUID:        uuid.UUID(b[0x68:]),
		LastDir:     cString(b[0x88:0xc8]),
		Stamp:       disk.StampedVolume([16]byte(b[0x68:])),
		blockSize:   1024 << logBlockSize,
		intact:      roCompat&roCompatChecksum == 0 || ^crc32.Checksum(b[:0x3fc], castagnoli) == u32(0x3fc),
		everMounted: mountTime != 0 || mounts != 0,
	}
	const unmountedCleanly = 1
	sb.clean = sb.intact && state == unmountedCleanly && incompat&incompatRecover == 0 &&
		roCompat&roCompatOrphans == 0 && firstOrphan == 0 && maxMounts <= 0 && checkInterval == 0
	if incompat&incompat64Bit != 0 {
		blocks |= volume.Bytes(u32(0x150)) << 32
		free |= volume.Bytes(u32(0x158)) << 32
	} else {
		sb.maxSize = (1<<32 - 1) * sb.blockSize
	}
	used := blocks - free
	if overhead := volume.Bytes(u32(0x248)); overhead <= used { // the journal and tables, if mkfs noted them
		used -= overhead
	}
	sb.Size, sb.Used = blocks*sb.blockSize, used*sb.blockSize
	sb.offset = (firstBlock + group*perGroup) * sb.blockSize
	journal, indirect := firstExtBlock(b[0x10c:]) // a copy of the journal inode's block map
	sb.logOffset, sb.logIsIndirect = journal*sb.blockSize, indirect
	return sb, true
}

// firstExtBlock reads the first block number from a file's list of blocks or node of extents.
// It is indirect if that block is another node.
func firstExtBlock(b []byte) (block volume.Bytes, indirect bool) {
	const extentMagic = 0xf30a
	u16 := func(at int) volume.Bytes { return volume.Bytes(binary.LittleEndian.Uint16(b[at:])) }
	u32 := func(at int) volume.Bytes { return volume.Bytes(binary.LittleEndian.Uint32(b[at:])) }
	switch depth := u16(6); {
	case u16(0) != extentMagic:
		return u32(0), false
	case depth > 0:
		return u16(20)<<32 | u32(16), true
	}
	return u16(18)<<32 | u32(20), false
}

func extType(compat, incompat, roCompat uint32) Type {
	switch {
	case incompat&incompatJournalDev != 0:
		return "jbd"
	case incompat&^incompatOfExt3 != 0 || roCompat&^roCompatOfExt3 != 0:
		return Ext4
	case compat&compatJournal != 0:
		return Ext3
	}
	return ext2
}

func parseXFS(b []byte) (Superblock, bool) {
	if len(b) < blockLength || string(b[:4]) != xfsMagic {
		return Superblock{}, false
	}
	u64 := func(at int) uint64 { return binary.BigEndian.Uint64(b[at:]) }
	var (
		blockSize           = volume.Bytes(binary.BigEndian.Uint32(b[4:]))
		blocks, free        = volume.Bytes(u64(8)), volume.Bytes(u64(144))
		version, sectorSize = b[101] & 0xf, int(binary.BigEndian.Uint16(b[102:]))
		unfinished          = b[126] != 0
		logStart, groupBits = u64(48), b[124]
		perGroup            = uint64(binary.BigEndian.Uint32(b[84:]))
		logBlock            = logStart>>groupBits*perGroup + logStart&(1<<groupBits-1)
		sound               = blockSize >= 512 && (version < 5 || xfsChecksumHolds(b, sectorSize))
	)
	return Superblock{
		Type: XFS, Label: cString(b[108:120]), UUID: uuid.UUID(b[32:]), Stamp: disk.StampedVolume([16]byte(b[32:])),
		Size: blocks * blockSize, Used: (blocks - free) * blockSize, blockSize: blockSize,
		intact:    sound && !unfinished,
		beingMade: sound && unfinished,
		clean:     true, // the kernel replays the log, and there is no fsck
		logOffset: volume.Bytes(logBlock) * blockSize,
	}, true
}

func xfsChecksumHolds(b []byte, sectorSize int) bool {
	if sectorSize < 512 || sectorSize > len(b) {
		return false
	}
	sector := bytes.Clone(b[:sectorSize])
	clear(sector[xfsChecksumAt : xfsChecksumAt+4])
	return crc32.Checksum(sector, castagnoli) == binary.LittleEndian.Uint32(b[xfsChecksumAt:])
}

func cString(b []byte) string {
	text, _, _ := bytes.Cut(b, []byte{0})
	return string(text)
}

// ReadSuperblock reads the header of the file system that is known to be on the disk.
func ReadSuperblock(d *disk.Disk) (Superblock, error) {
	head, err := d.Read(0, blockLength)
	if err != nil {
		return Superblock{}, err
	}
	sb, ok := parseSuperblock(head)
	if !ok || !sb.Type.supported() || sb.blockSize == 0 {
		return sb, problem.Refused.Errorf("%s holds no ext3, ext4 or xfs file system", d).Remedyf("manage it with its own tools")
	}
	return sb, nil
}

// slack is the most that mkfs or a resize may leave unused at a disk's end,
// because a last group that small would not hold its own tables.
const slack = 64 << 20

// fullSize returns the size that the file system can reach on a disk.
func (sb Superblock) fullSize(diskSize volume.Bytes) volume.Bytes {
	if sb.maxSize != 0 {
		return min(diskSize, sb.maxSize)
	}
	return diskSize
}

// CanGrow reports whether a disk of the given size has room that the file system could use.
func (sb Superblock) CanGrow(diskSize volume.Bytes) bool {
	return sb.fullSize(diskSize)-sb.Size > slack
}
