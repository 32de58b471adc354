"""A Django site, with its ORM, templates and middleware, answering its own test client."""

import sys

import django
from django.conf import settings
from django.db import connection, models
from django.http import HttpResponse
from django.template import engines
from django.test import Client
from django.urls import path

settings.configure(
    ALLOWED_HOSTS=["*"],
    DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"}},
    MIDDLEWARE=["django.middleware.common.CommonMiddleware", "django.middleware.gzip.GZipMiddleware"],
    ROOT_URLCONF=__name__,
    TEMPLATES=[{"BACKEND": "django.template.backends.django.DjangoTemplates"}],
)
django.setup()
PAGE = engines["django"].from_string(
    "{% for book in books %}<li>{{ book.title|title }}: {{ book.price|floatformat:2 }}{% endfor %}"
)


class Book(models.Model):
    title = models.CharField(max_length=80)
    price = models.FloatField()

    class Meta:
        app_label = "shop"


def shelf(request, least):
    return HttpResponse(PAGE.render({"books": Book.objects.filter(price__gte=least).order_by("title")[:20]}))


urlpatterns = [path("shelf/<int:least>", shelf)]


def work(size):
    with connection.schema_editor() as editor:
        editor.create_model(Book)
    Book.objects.bulk_create(Book(title=f"volume {n}", price=n % 90) for n in range(300))
    client = Client()
    for n in range(int(400 * size)):
        assert client.get(f"/shelf/{n % 80}").status_code == 200


if __name__ == "__main__":
    work(float(sys.argv[1]))
