package userfile

import "io"

// ReadInput is [Limit.Read] where - names standard input, which may be a socket and so have no path to open.
func (l Limit) ReadInput(path string, stdin io.Reader) ([]byte, error) {
	if path != "-" {
		return l.Read(path)
	}
	data, err := io.ReadAll(io.LimitReader(stdin, l.bytes()+1))
	if int64(len(data)) > l.bytes() {
		return nil, l.exceeded("standard input")
	}
	return data, err
}
