package sim

import (
	"bytes"
	"errors"
	"hash/maphash"
	"io"
	"io/fs"
	"os"
)

// EBS tracks writes in blocks of snapshotBlock. A guest's are told from noise a page at a time.
const snapshotBlock, pageLength = 512 * kib, 4 * kib

// writtenBytes gives a new snapshot's FullSnapshotSizeInBytes. A block counts if any of it
// is neither a hole nor the noise that the simulator itself put on an encrypted volume.
func (c *Cloud) writtenBytes(snapshot string, of Volume) (written int64, _ error) {
	if !c.keepsData() {
		return 0, nil
	}
	file, err := os.Open(c.disks.file(snapshot))
	if errors.Is(err, fs.ErrNotExist) { // made with the control plane only
		return 0, nil
	} else if err != nil {
		return 0, err
	}
	defer file.Close()
	seed, page := maphash.MakeSeed(), make([]byte, pageLength)
	noise, counted := noisePages(of, seed), int64(0) // up to this offset
	err = eachExtent(file, func(e extent) error {
		for at := max(e.start&^(pageLength-1), counted); at < e.start+e.length; at = max(at+pageLength, counted) {
			if _, err := file.ReadAt(page, at); err != nil {
				return err
			}
			if !noise[maphash.Bytes(seed, page)] {
				written, counted = written+snapshotBlock, at&^(snapshotBlock-1)+snapshotBlock
			}
		}
		return nil
	})
	return written, err
}

// noisePages returns the hash of every page of noise that the volume can have been given, at any of its sizes.
func noisePages(v Volume, seed maphash.Seed) map[uint64]bool {
	if v.Key == "" {
		return nil
	}
	pages, noise, page := map[uint64]bool{}, noiseOf(v.ID), make([]byte, pageLength)
	for _, e := range noisyExtents(int64(v.SizeGiB) * gib) {
		for range e.length / pageLength {
			_, _ = io.ReadFull(noise, page) // it never ends
			pages[maphash.Bytes(seed, page)] = true
		}
	}
	return pages
}

// changedBytes counts the blocks in which a new snapshot differs from an earlier one.
func (c *Cloud) changedBytes(snapshot, earlier string) (changed int64, _ error) {
	if !c.keepsData() {
		return 0, nil
	}
	var files [2]*os.File
	for i, id := range []string{snapshot, earlier} {
		file, err := os.Open(c.disks.file(id))
		if errors.Is(err, fs.ErrNotExist) { // made with the control plane only
			return 0, nil
		} else if err != nil {
			return 0, err
		}
		defer file.Close()
		files[i] = file
	}
	blocks, counted := [2][]byte{make([]byte, snapshotBlock), make([]byte, snapshotBlock)}, int64(0) // up to this offset
	err := eachExtent(files[0], func(e extent) error {
		for at := max(e.start&^(snapshotBlock-1), counted); at < e.start+e.length; at += snapshotBlock {
			for i, file := range files {
				n, err := file.ReadAt(blocks[i], at)
				if err != nil && !errors.Is(err, io.EOF) { // the volume may have grown since
					return err
				}
				clear(blocks[i][n:])
			}
			if counted = at + snapshotBlock; !bytes.Equal(blocks[0], blocks[1]) {
				changed += snapshotBlock
			}
		}
		return nil
	})
	return changed, err
}
