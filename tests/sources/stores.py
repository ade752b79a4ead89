"""As much of Google Cloud Storage's JSON API and Azure's Blob API as a reader needs, for one bucket named `logs`."""

import json
import re
from xml.sax.saxutils import escape

from werkzeug import Request, Response

PAGE = 3
WRITTEN = "Wed, 15 Nov 2023 10:00:00 GMT"


class Store:
    def __init__(self):
        self.objects, self.failures, self.requests = {}, {}, []

    def __call__(self, environ, start_response):
        request = Request(environ)
        self.requests.append(f"{request.path} {request.args.to_dict()}")
        bucket, key = self.named(request.path)
        if answers := self.failures.get(key):
            response = self.error(answers.pop())
        elif bucket != "logs" or (key and key not in self.objects):
            response = self.error(404)
        else:
            response = self.answer(request, key)
        return response(environ, start_response)

    def page(self, prefix, delimiter, marker):
        """The objects and folders of one page, and the marker of the next."""
        names = set()
        for key in self.objects:
            if key.startswith(prefix):
                folder, slash, _ = key[len(prefix) :].partition("/")
                names.add((prefix + folder + slash, True) if delimiter and slash else (key, False))
        start = int(marker or 0)
        some = sorted(names)[start : start + PAGE]
        return (
            [name for name, is_folder in some if not is_folder],
            [name for name, is_folder in some if is_folder],
            str(start + PAGE) if start + PAGE < len(names) else "",
        )

    def content(self, key, wanted, headers=None):
        body = self.objects[key]
        if not wanted:
            return Response(body, headers=headers)
        first, last = re.fullmatch(r"bytes=(\d+)-(\d*)", wanted).groups()
        part = body[int(first) : int(last) + 1 if last else None]
        if not part:
            return self.error(416)
        span = f"bytes {first}-{int(first) + len(part) - 1}/{len(body)}"
        return Response(part, 206, {"Content-Range": span, **(headers or {})})


class Google(Store):
    def named(self, path):
        return re.fullmatch(r"(?:/download)?/storage/v1/b/([^/]+)(?:/o)?/?(.*)", path).groups()

    def error(self, status):
        return Response(json.dumps({"error": {"code": status, "message": "refused"}}), status)

    def described(self, key):
        return {"kind": "storage#object", "bucket": "logs", "name": key, "size": str(len(self.objects[key]))}

    def answer(self, request, key):
        asked = request.args
        if asked.get("alt") == "media":
            return self.content(key, request.headers.get("Range"))
        if key:
            answer = self.described(key)
        elif request.path.endswith("/o"):
            keys, folders, marker = self.page(
                asked.get("prefix", ""), asked.get("delimiter"), asked.get("pageToken")
            )
            answer = {
                "kind": "storage#objects",
                "items": list(map(self.described, keys)),
                "prefixes": folders,
            }
            answer |= {"nextPageToken": marker} if marker else {}
        else:
            answer = {"kind": "storage#bucket", "name": "logs"}
        return Response(json.dumps(answer), content_type="application/json")


class Azure(Store):
    def named(self, path):
        return re.fullmatch(r"/account/([^/]+)/?(.*)", path).groups()

    def error(self, status):
        code = {403: "AuthorizationFailure", 404: "BlobNotFound", 416: "InvalidRange"}[status]
        body = f"<Error><Code>{code}</Code><Message>refused\nRequestId:1</Message></Error>"
        return Response(body, status, {"x-ms-error-code": code}, content_type="application/xml")

    def answer(self, request, key):
        asked = request.args
        if asked.get("comp") != "list":
            headers = {"ETag": '"1"', "Last-Modified": WRITTEN, "x-ms-blob-type": "BlockBlob"}
            if not key:
                return Response(headers=headers)
            return self.content(key, request.headers.get("x-ms-range"), headers)
        prefix = asked.get("prefix", "")
        keys, folders, marker = self.page(prefix, asked.get("delimiter"), asked.get("marker"))
        entries = [f"<BlobPrefix><Name>{escape(folder)}</Name></BlobPrefix>" for folder in folders] + [
            f"<Blob><Name>{escape(key)}</Name><Properties><Last-Modified>{WRITTEN}</Last-Modified><Etag>1</Etag>"
            f"<Content-Length>{len(self.objects[key])}</Content-Length><BlobType>BlockBlob</BlobType></Properties></Blob>"
            for key in keys
        ]
        return Response(
            f'<EnumerationResults ServiceEndpoint="{request.host_url}account" ContainerName="logs">'
            f"<Prefix>{escape(prefix)}</Prefix><Blobs>{''.join(entries)}</Blobs>"
            f"<NextMarker>{marker}</NextMarker></EnumerationResults>",
            content_type="application/xml",
        )
